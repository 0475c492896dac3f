// What QEMU's command line says. `arguments` starts with the program's name.
// Lists are freed with g_strfreev(), and their paths are as QEMU was given them.
#pragma once

#include <stdbool.h>

// Whether a program of that name or path is a system emulator.
bool command_line_names_qemu(const char *program);
// Such as qemu-aarch64, which runs one program.
bool command_line_names_user_mode(const char *program);

// Where QEMU's own arguments start, behind a dynamic loader if there is one; NULL if not QEMU.
char **command_line_find_qemu(char **arguments);

// The value of each use of an option, which is named without its dash.
char **command_line_values(char **arguments, const char *option);
bool command_line_has(char **arguments, const char *option);

typedef enum {
    SERVICE_QMP,
    SERVICE_HMP,
    SERVICE_GDB,
    SERVICE_SERIAL,
} Service;

// The addresses on which QEMU listens for that service.
char **command_line_sockets(char **arguments, Service service);

// Whether it runs no guest, as with --version or -machine help.
bool command_line_only_asks(char **arguments);

// The last value that -machine gives a property, to be freed, or NULL.
char *command_line_machine_property(char **arguments, const char *name);

// The accelerators that it names, most wanted first.
char **command_line_accelerators(char **arguments);

// What -kernel, -initrd and -bios may name, a multiboot list's modules included.
char **command_line_boot_files(char **arguments);
