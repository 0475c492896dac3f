// Files that lie in memory, have no name in any folder, and go when their last user does.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// For printf(): a path that opens the file with this descriptor anew, within this process.
#define MEMORY_FILE_PATH_FORMAT "/proc/self/fd/%d"

// Returns the descriptor of an empty one, or -1 and sets errno. The label shows in /proc.
int memory_file_create(const char *label);

// Whether that is such a file, of this size, and cannot shrink under a mapping.
bool memory_file_is_sealed(int fd, size_t size);

// Maps a file that another process has sent, and keeps it out of core dumps. NULL unless it is
// sealed.
void *memory_file_map(int fd, size_t size);

// Moves a mapping on top of another in one step, so that no thread finds the place unmapped.
bool memory_file_move_mapping(void *from, void *to, size_t size);
