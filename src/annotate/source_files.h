// Finds and reads source files, each once.
#pragma once

#include <glib.h>
#include <stdint.h>

typedef struct SourceFiles SourceFiles;

typedef struct {
    char *path; // where it was found; not yet fit to print
    char *text;
    GArray *starts; // of uint32_t: each line's, and then one past the last line's feed
} SourceFile;

// `folders`, a NULL-ended list or NULL, are searched before a file's own path. It is borrowed.
SourceFiles *source_files_new(char **folders);
void source_files_free(SourceFiles *files);

// NULL if it cannot be read. It lives as long as `files`.
const SourceFile *source_files_get(SourceFiles *files, const char *path);

// In microseconds since 1970; 0 if there is no such file.
int64_t source_modified_us(const char *path);

// A line, from 1, made fit to print and without its indentation; NULL if the file has no such line.
// The caller frees it.
char *source_file_line(const SourceFile *file, uint32_t line);
