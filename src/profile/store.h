// The growable arrays behind a Profile, for the code that builds one. Views do not include this.
#pragma once

#include "profile/numbering.h"
#include "profile/profile.h"

// A location's name, as the recording or a file given later has it.
typedef struct {
    uint64_t function_start;
    uint32_t first_frame; // in source_frames
    uint32_t depth;       // 0 if it has none
} StoredName;

struct ProfileStore {
    GStringChunk *strings;
    GArray *images;          // of ImageInfo
    GPtrArray *warnings;     // of strings
    GHashTable *warning_set; // the same, to keep out repeats
    GArray *marks;           // of ProfileMark
    GArray *console;         // of ProfileMark
    GArray *spans;           // of ProfileSpan
    GPtrArray *pages;        // owns them
    GHashTable *pages_by_id; // keyed by a pointer to the id
    GHashTable *contents;    // the distinct bytes of the pages, as a set of GBytes
    GArray *locations;       // of ProfileLocation
    GArray *names;           // of StoredName, one for each location
    GArray *source_frames;   // of SourceFrame, whose strings are from store_text()
    Numbering *aliased;      // the functions that have other names, by image and start
    GPtrArray *aliases;      // for each of those, a NULL-ended GArray of the names
    GArray *stacks;          // of ProfileStack
    GArray *samples;         // of ProfileSample
    GArray *weights;         // of uint64_t; empty while every weight is 1
    GArray *more_values[SAMPLE_MORE_VALUES]; // of uint64_t; empty where the setup has no such type
    GArray *durations;                       // of ProfileDurations
    GArray *buckets;                         // of DurationBucket
    LabelPool *label_pool;
    GPtrArray *labels; // each sample's LabelSet; it ends after the last sample that has one

    // Derived from the names.
    GArray *functions; // of ProfileFunction
    GArray *lines;     // of ProfileLine
    GArray *calls;     // of uint64_t

    uint64_t *new_weights; // see profile_weigh_anew()
};

// A profile of nothing.
Profile *store_new_profile(const char *path);

// The store's one copy of `text`, made fit to print; NULL for NULL.
const char *store_text(ProfileStore *store, const char *text);

// Adds a warning, unless it is there already.
void store_add_warning(ProfileStore *store, const char *text);

// Replaces a location's name, or with NULL removes it. The name's strings are from store_text().
void store_set_name(ProfileStore *store, uint32_t location, const CodeName *name);

// Gives a function one more name, which is from store_text().
void store_add_alias(ProfileStore *store, uint32_t image, uint64_t start, const char *name);

// NULL-ended, or NULL if there are none.
const char *const *store_aliases(const ProfileStore *store, uint32_t image, uint64_t start);

// Derives the functions, and the lines of each location, from the names.
void store_derive_functions(Profile *profile);

// Derives Profile.calls from the names, and chooses the weights that the recording asks for.
void store_derive_calls(Profile *profile);

// Brings the profile's public fields up to date with its store.
void store_publish(Profile *profile);
