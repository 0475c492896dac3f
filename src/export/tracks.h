// The selected samples, divided among what a viewer shows side by side: threads, processes or
// vCPUs.
#pragma once

#include "selection/selection.h"

typedef enum {
    TRACKS_BY_THREAD,
    TRACKS_BY_PROCESS,
    TRACKS_BY_CPU,
} TrackUnit;

// A thread or a process, as an export shows it.
typedef struct {
    const char *name;  // as in Task
    const char *plain; // likewise
    uint64_t id;       // the guest's own may repeat, as after an exec; a made-up one never does
    bool made_up;      // the id: then it is at least 10^9, and above all of the guest's
    bool bucket;
} TrackOwner;

typedef struct {
    TrackOwner process;
    TrackOwner thread; // the same as the process, for a track of a whole process
    uint32_t cpu;      // for a vCPU's track, which has no owners
    uint64_t weight;
    uint32_t *samples; // the profile's, in the order of time
    uint32_t sample_count;
} Track;

typedef struct {
    const Selection *selection;
    TrackUnit unit;
    Track *tracks; // the busiest first, but vCPUs by their number; none is empty
    uint32_t count;
    uint32_t *of_sample; // an index in those, for each sample that they have
    GStringChunk *strings;
} Tracks;

// A recording that does not tell its tasks gets a track for each vCPU, whatever the unit.
//
// Unless `most` is 0, it bounds the tracks of tasks. If there are more, the small ones of one name
// share a track, and those that are still too many share the last. Their names say so.
Tracks *tracks_new(const Selection *selection, TrackUnit unit, uint32_t most);
void tracks_free(Tracks *tracks);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tracks, tracks_free)

static inline bool tracks_have_sample(const Tracks *tracks, size_t sample)
{
    return tracks->selection->sample_frames[sample] != SELECTION_ROOT &&
           profile_weight(tracks->selection->profile, sample) > 0;
}

// With its owners as in a track of tracks_new(), and no samples.
Track track_of_thread(const Tasks *tasks, uint32_t thread);

// The thread's name, after that of its process if that adds to it. The caller frees it.
char *track_name(const Track *track, bool numbered);
