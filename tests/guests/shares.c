/* Several kinds of work in fixed proportions, of which one can be doubled and one halved. */
#include "guest.h"

/* A round is far shorter than a time slice, so a busy host slows every part alike. */
enum {
    UNIT = 200,
};

AS_WRITTEN static void shares_large(void)
{
    spin(35 * UNIT);
}

AS_WRITTEN static void shares_subject(void)
{
    spin(20 * UNIT);
}

AS_WRITTEN static void shares_peer(void)
{
    spin(20 * UNIT);
}

AS_WRITTEN static void shares_memory(void)
{
    volatile unsigned words[64];
    for (unsigned i = 0; i < 5 * UNIT; i++)
        words[i % 64] = i;
    (void)words[0];
}

AS_WRITTEN static void shares_leaf(void)
{
    keep();
}

AS_WRITTEN static void shares_calls(void)
{
    for (unsigned i = 0; i < UNIT / 2; i++)
        shares_leaf();
}

AS_WRITTEN static void shares_small(void)
{
    spin(4 * UNIT);
}

AS_WRITTEN static void shares_tiny(void)
{
    spin(UNIT);
}

/* Its two calls take about 0.6% of a round. */
AS_WRITTEN static void shares_minor(void)
{
    spin(UNIT / 5);
}

AS_WRITTEN void shares_run(bool doubled, bool halved)
{
    for (;;) {
        shares_large();
        shares_subject();
        if (doubled)
            shares_subject();
        shares_peer();
        shares_memory();
        shares_calls();
        shares_small();
        shares_tiny();
        shares_minor();
        if (!halved)
            shares_minor();
    }
}
