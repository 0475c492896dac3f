/* The ways to end the machine. */
#pragma once

/* QEMU exits with status 0. */
_Noreturn void power_off(void);

/* Prints a line as console_print() does. QEMU exits, with status 1 if it has isa-debug-exit. */
__attribute__((format(printf, 1, 2))) _Noreturn void power_fail(const char *format, ...);
