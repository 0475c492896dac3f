#include "annotate/source_files.h"

#include <stdbool.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"

#define MAX_FILE_BYTES (64 << 20)
#define MAX_LINE_BYTES 400

struct SourceFiles {
    char **folders;      // borrowed
    GHashTable *by_path; // NULL for a file that cannot be read
};

static void source_file_free(void *data)
{
    SourceFile *file = data;
    if (!file)
        return;
    g_free(file->path);
    g_free(file->text);
    g_array_unref(file->starts);
    g_free(file);
}

SourceFiles *source_files_new(char **folders)
{
    SourceFiles *files = g_new(SourceFiles, 1);
    files->folders = folders;
    files->by_path = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, source_file_free);
    return files;
}

void source_files_free(SourceFiles *files)
{
    g_hash_table_unref(files->by_path);
    g_free(files);
}

// The path comes from a binary, and may name a FIFO, a device, or an endless file in /proc.
static SourceFile *read_source(const char *path)
{
    struct stat status;
    char *text = NULL;
    size_t size = 0;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0 ||
        status.st_size > MAX_FILE_BYTES || !g_file_get_contents(path, &text, &size, NULL))
        return NULL;
    SourceFile *file = g_new(SourceFile, 1);
    *file = (SourceFile){g_strdup(path), text, g_array_new(false, false, sizeof(uint32_t))};
    uint32_t start = 0;
    while (start < size) {
        g_array_append_val(file->starts, start);
        const char *feed = memchr(text + start, '\n', size - start);
        start = (feed ? (size_t)(feed - text) : size) + 1;
    }
    g_array_append_val(file->starts, start);
    return file;
}

// The longest tail of the path that lies in one of the folders wins.
static SourceFile *find_source(const SourceFiles *files, const char *path)
{
    for (const char *tail = path; tail && files->folders; tail = strchr(tail + 1, '/')) {
        for (char **folder = files->folders; *folder; folder++) {
            g_autofree char *moved = g_build_filename(*folder, tail, NULL);
            SourceFile *file = read_source(moved);
            if (file)
                return file;
        }
    }
    return read_source(path);
}

const SourceFile *source_files_get(SourceFiles *files, const char *path)
{
    void *file = NULL;
    if (*path && !g_hash_table_lookup_extended(files->by_path, path, NULL, &file)) {
        file = find_source(files, path);
        g_hash_table_insert(files->by_path, g_strdup(path), file);
    }
    return file;
}

int64_t source_modified_us(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return 0;
    return status.st_mtim.tv_sec * G_USEC_PER_SEC + status.st_mtim.tv_nsec / NS_PER_US;
}

char *source_file_line(const SourceFile *file, uint32_t line)
{
    if (line == 0 || line >= file->starts->len)
        return NULL;
    const uint32_t *start = &g_array_index(file->starts, uint32_t, line - 1);
    size_t length = start[1] - start[0] - 1;
    g_autofree char *raw = g_strndup(file->text + *start, MIN(length, MAX_LINE_BYTES));
    g_autofree char *text = text_printable(g_strdelimit(g_strstrip(raw), "\t", ' '));
    return g_strconcat(text, length > MAX_LINE_BYTES ? "..." : "", NULL);
}
