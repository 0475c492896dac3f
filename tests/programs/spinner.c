// Spins for good: in `mark_right` if it has an argument, and else in `mark_left`.
#define FUNCTION __attribute__((noinline))

static volatile unsigned sink;

FUNCTION static void mark_left(void)
{
    for (;;)
        sink++;
}

FUNCTION static void mark_right(void)
{
    for (;;)
        sink--;
}

int main(int argc, char **argv)
{
    (void)argv;
    if (argc > 1)
        mark_right();
    mark_left();
}
