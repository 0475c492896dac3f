// A Linux program that spends three times as long in NAME_heavy as in NAME_light, and then a
// while in the kernel. Builds with another NAME and STEP have other code at the same addresses.
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define JOIN(name, part) name##_##part
#define NAMED(name, part) JOIN(name, part)
#define OWN(part) NAMED(NAME, part)

#ifndef STEP
#define STEP 1
#endif

#define ROUNDS 40000

static volatile unsigned long sum;
static char buffer[1 << 15];

__attribute__((noipa)) static void OWN(heavy)(void)
{
    for (int i = 0; i < 3 * ROUNDS; i++)
        sum += STEP;
}

__attribute__((noipa)) static void OWN(light)(void)
{
    for (int i = 0; i < ROUNDS; i++)
        sum += STEP;
}

__attribute__((noipa)) static void OWN(fetch)(int fd)
{
    if (read(fd, buffer, sizeof buffer) < 0)
        abort();
}

int main(void)
{
    int fd = open("/dev/urandom", O_RDONLY);
    for (;;) {
        OWN(heavy)();
        OWN(light)();
        OWN(fetch)(fd);
    }
}
