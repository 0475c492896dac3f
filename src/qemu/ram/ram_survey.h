// Makes a RamMap from what QEMU's monitor says: the RAM and ROM that each vCPU has, also behind a
// protection controller, and where QEMU keeps them. It reads nothing of the guest.
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/ram_map.h"

typedef struct RamSurvey RamSurvey;

// Runs an HMP command and returns its output, for the caller to free; NULL if the connection fails.
typedef char *(*MonitorCall)(void *context, const char *line, GError **error);

// `pid` is QEMU's, or 0. `machine_ram` is the QOM path of the machine's own RAM, or empty.
RamSurvey *ram_survey_new(MonitorCall ask, void *context, pid_t pid, const char *machine_ram);
void ram_survey_free(RamSurvey *survey);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RamSurvey, ram_survey_free)

// Returns whether the map changed. A failure leaves it as it was. Its `left_out` never falls.
bool ram_survey_update(RamSurvey *survey, RamMap *map, GError **error);

// A sentence for the user if the map has had no room for some RAM, or NULL. The caller frees it.
char *ram_survey_warning(const RamMap *map);
