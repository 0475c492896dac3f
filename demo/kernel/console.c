#include "kernel/console.h"

#include "kernel/port.h"

#define SERIAL_DATA 0x3f8
#define SERIAL_STATUS 0x3fd
#define SERIAL_CAN_SEND 0x20

static void put_character(char character)
{
    while (!(port_read8(SERIAL_STATUS) & SERIAL_CAN_SEND))
        continue;
    port_write8(SERIAL_DATA, character);
}

static void put_text(const char *text)
{
    while (*text != '\0')
        put_character(*text++);
}

static void put_number(unsigned long number, unsigned base)
{
    char digits[sizeof "18446744073709551615"];
    char *first = &digits[sizeof digits - 1];
    *first = '\0';
    do {
        *--first = "0123456789abcdef"[number % base];
        number /= base;
    } while (number != 0);
    put_text(first);
}

void console_print_list(const char *format, va_list values)
{
    for (; *format != '\0'; format++) {
        if (format[0] == '%' && format[1] == 's') {
            put_text(va_arg(values, const char *));
            format += 1;
        } else if (format[0] == '%' && format[1] == 'l') {
            put_number(va_arg(values, unsigned long), format[2] == 'x' ? 16 : 10);
            format += 2;
        } else {
            put_character(*format);
        }
    }
}

void console_print(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    console_print_list(format, values);
    va_end(values);
}
