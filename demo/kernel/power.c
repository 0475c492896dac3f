#include "kernel/power.h"

#include "kernel/console.h"
#include "kernel/port.h"

/* Where QEMU's firmware puts the ACPI control register, on both pc and q35. */
#define ACPI_CONTROL 0x604
#define ACPI_SOFT_OFF 0x2000
#define DEBUG_EXIT 0x501

void power_off(void)
{
    port_write16(ACPI_CONTROL, ACPI_SOFT_OFF);
    for (;;)
        __asm__ volatile("cli; hlt");
}

void power_fail(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    console_print_list(format, values);
    va_end(values);
    console_print("\n");

    port_write8(DEBUG_EXIT, 0);
    power_off();
}
