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
    [LIMIT_PATHS] =
        "the guest took more than 1.8 million different call paths; later ones are cut "
        "as too deep, and keep their counts. Record a shorter run, or lower --max-stack",
    [LIMIT_SHADOW_DEPTH] = "a thread had 65,536 calls or traps that had not returned, so the outer "
                           "half were forgotten: they have no durations, and later stacks are cut",
    [LIMIT_SHADOW_THREADS] =
        "more than 8,192 threads were waiting or had ended, so the oldest were "
        "forgotten; if one of them ran again, its stacks are cut",
    [LIMIT_SPANS] = "--trace has kept 4 million single calls, which is its limit; later ones are "
                    "only summed, as without it. Trace fewer functions, or record a shorter run",
    [LIMIT_TRAP_SPANS] = "--off-cpu has kept a million traps, which is its limit; later ones are "
                         "missing from the flame chart, while waits and samples go on",
    [LIMIT_CONSOLE] = "the guest printed more than the 100,000 lines that qprof keeps, or faster "
                      "than it could read them; some are missing. --no-console keeps none",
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
