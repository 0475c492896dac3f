#include "unwind/limit_warnings.h"

static const char *const sentences[LIMIT_COUNT] = {
    [LIMIT_CONTENTS] = "the guest ran more than 1 GiB of different code pages, which is all that "
                       "qprof keeps; code that was new after that has no names or callers. Record "
                       "a shorter run",
    [LIMIT_PAGES] = "the guest ran code in more than a million pages, which is all that qprof "
                    "keeps; code in later ones has no names or callers. Record a shorter run",
    [LIMIT_RULES] = "the guest's code needs more than 65,536 different unwind rules, which is all "
                    "that qprof keeps; stacks that need later ones are slow to walk, and may be "
                    "cut. Record a shorter run",
    [LIMIT_BLOCKS] = "QEMU held more translated blocks than the plugin can list, so some samples "
                     "are charged to the block after the one that ran; start QEMU with a smaller "
                     "-accel tcg,tb-size=MIB",
    [LIMIT_TRAPS] = "the plugin's table of traps had no room for some threads, so their stacks "
                    "are cut at the trap handler",
    [LIMIT_TASKS] = "the guest ran more threads than qprof tells apart, some 50,000; later ones "
                    "lose their ids, and are counted together by name. Record a shorter run",
};

unsigned limit_warnings(const CodeCache *code_cache, const char *warnings[LIMIT_COUNT])
{
    uint32_t reached = atomic_load(&code_cache->limits_reached);
    unsigned count = 0;
    for (Limit limit = 0; limit < LIMIT_COUNT; limit++) {
        if (reached >> limit & 1)
            warnings[count++] = sentences[limit];
    }
    return count;
}
