// Recognises files that are mistaken for a kernel's ELF file.
#pragma once

#include <stdbool.h>

// What a file that is not ELF is, such as "a bzImage"; NULL if it is nothing known.
const char *file_kind_describe(int fd);

// Whether it is what a linker writes for -Map.
bool file_kind_is_linker_map(int fd);

// Whether the file asks to be started by a Multiboot loader, as QEMU's -kernel is.
bool file_kind_is_multiboot(const char *path);

// Not if it is one of Linux's images, which double as such.
bool file_kind_is_pe(int fd);
