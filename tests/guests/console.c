#include "machine.h"

AS_WRITTEN void console_print(const char *text)
{
    while (*text)
        console_put(*text++);
    keep();
}

AS_WRITTEN void console_field(const char *name, uint64_t value)
{
    /* By subtraction, as 32-bit CPUs would need a library to divide. */
    uint64_t powers[19];
    unsigned top = 0;

    console_put(' ');
    console_print(name);
    console_put('=');
    for (powers[0] = 1; top < 18 && powers[top] * 10 <= value; top++)
        powers[top + 1] = powers[top] * 10;
    do {
        char digit = '0';
        for (; value >= powers[top]; value -= powers[top]) {
            digit++;
            keep();
        }
        console_put(digit);
    } while (top--);
    keep();
}
