// Why a sample that was due could not be kept.
#pragma once

#include <stdint.h>

typedef enum {
    LOSS_UNREADABLE,
    LOSS_BEHIND,
    LOSS_HIDDEN_REGISTERS,
    LOSS_SHARED_THREAD,
    LOSS_BARE_CODE,
    LOSS_NO_BLOCK,
    LOSS_HOLDER_LATE,
    LOSS_COUNT,
} Loss;

// A warning that gives each cause and its remedy; NULL if nothing was lost. The caller frees it.
char *loss_warning(const uint64_t lost[LOSS_COUNT]);

static inline uint64_t loss_total(const uint64_t lost[LOSS_COUNT])
{
    uint64_t total = 0;
    for (Loss loss = 0; loss < LOSS_COUNT; loss++)
        total += lost[loss];
    return total;
}
