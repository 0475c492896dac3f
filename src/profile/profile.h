// A recording in memory: the one model that every view reads, and none changes.
//
// A sample points to a stack, a stack to its innermost location and its caller's stack, and a
// location to its functions. Every index is in range, so views need no checks. Every string has
// been through text_printable(), unless its comment says otherwise, and lives with the profile.
#pragma once

#include "base/setup.h"
#include "placement/image_set.h"

#define PROFILE_NO_IMAGE UINT32_MAX

// Samples outside every stack, such as those of an idle vCPU whose place is unknown, have this
// one. It has no location, and every chain of callers ends at it.
#define PROFILE_EMPTY_STACK 0u

typedef struct {
    const char *name; // in full; two functions may share one
    const char *file; // NULL if unknown
    uint64_t start;   // in the image; 0 for a bucket, or a function that was only seen inlined
    uint32_t image;   // or PROFILE_NO_IMAGE
    bool bucket;      // [user], [firmware], [unknown] or FILE+?: stands for code that has no name
    bool synthetic;   // a function without a symbol, named FILE+0xSTART; never a bucket
    // The other names of its code, such as those of functions folded into it. NULL-ended, or NULL.
    const char *const *aliases;
} ProfileFunction;

typedef struct {
    uint32_t function; // a function's id is its index
    uint32_t line;     // 0 if unknown
    const char *file;  // NULL if unknown; equal names are equal pointers
} ProfileLine;

typedef struct {
    Frame frame;           // as sampled; see profile_page() for frame.page
    uint64_t file_address; // frame_code_address() in the image, if there is one
    uint32_t image;        // or PROFILE_NO_IMAGE
    uint32_t line_count;   // at least 1
    // Innermost first. The last is the real function, and the others were inlined into it.
    const ProfileLine *lines;
} ProfileLocation;

typedef struct {
    uint32_t location; // the innermost
    uint32_t caller;   // the stack without that location; always a lower index
    uint32_t depth;    // in locations
    StackEnd end;      // why there is nothing beyond the outermost; the same along a chain
} ProfileStack;

typedef struct {
    int64_t time_ns; // since the start of sampling, in whole microseconds
    uint32_t stack;
    uint16_t cpu;
    uint8_t kind; // a SampleKind
    // Unless 0, this is where a thread's run ended, and this less one is the run's SpanKind. Such a
    // sample was recorded with no weight. It is there to be given a thread, and its wait's weight.
    uint8_t ends_run;
} ProfileSample;

typedef struct {
    Span span;
    uint32_t stack;
    uint32_t sample; // for a run, the one that ends it
    uint16_t cpu;
} ProfileSpan;

// Whose time the weights are.
typedef enum {
    ON_CPU,  // the vCPUs'
    OFF_CPU, // that for which threads waited, in nanoseconds
    WALL,    // that, and the time for which they ran
} Weighing;

typedef struct {
    int64_t time_ns;
    const char *name;
} ProfileMark;

// The Durations of one sample.
typedef struct {
    uint32_t sample;
    uint32_t first_bucket; // in Profile.buckets
    uint32_t bucket_count;
    TimedCall slowest;
    uint64_t total_ns;
} ProfileDurations;

// What the weights are.
typedef enum {
    METRIC_TIME, // in nanoseconds
    METRIC_CALLS,
    METRIC_INSTRUCTIONS,
    METRIC_SAMPLES,
} Metric;

typedef struct ProfileStore ProfileStore;

typedef struct {
    const char *path; // that it was loaded from
    RecordingSetup setup;
    RecordingTotals totals;
    int64_t start_unix_us; // the wall clock when the recording was opened
    bool complete;         // false if it was cut short or damaged, which a warning then says
    uint32_t cpu_count;    // one more than the highest vCPU index among the samples

    const ImageInfo *images; // absolute_path is not fit to print
    uint32_t image_count;
    const char *const *warnings; // may have several lines
    uint32_t warning_count;
    const ProfileMark *marks;
    uint32_t mark_count;
    const ProfileMark *console; // the guest's lines, in order
    uint32_t console_count;
    const ProfileSpan *spans; // by their starts
    uint32_t span_count;
    const CodePage *const *pages;
    uint32_t page_count;

    // Some of these may be reached by no sample.
    const ProfileFunction *functions;
    uint32_t function_count;
    const ProfileLocation *locations;
    uint32_t location_count;
    const ProfileStack *stacks;
    uint32_t stack_count; // at least 1

    const ProfileSample *samples; // on each vCPU by time, but for those that end runs
    const uint64_t *weights;      // see profile_weight(); their sum fits in 63 bits
    const uint64_t *more_values[SAMPLE_MORE_VALUES]; // likewise, for each type in the setup
    size_t sample_count;
    const LabelSet *const *labels; // see profile_labels()
    size_t labelled_count;

    const uint64_t *own_weights; // as recorded, whatever `weights` are; NULL if all are 1
    Weighing weighing;
    uint32_t sleepers; // threads whose waits have no weight, as they never ran

    // For EVENT_CALLS; else zero.
    Metric metric;
    const uint64_t *calls; // VALUE_CALLS, without the jumps that the names show to be none
    const ProfileDurations *durations; // in the order of their samples
    uint32_t durations_count;
    const DurationBucket *buckets;

    ProfileStore *store; // owns all of the above
} Profile;

// A file that was cut short or damaged gives what is left, and a warning.
Profile *profile_load(const char *path, GError **error);
void profile_free(Profile *profile);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Profile, profile_free)

// Places more files (a NULL-ended list of FILE[@OFFSET]) by the recording's code pages, and names
// the locations that have no symbol yet. A file that matches nothing adds a warning. This renumbers
// the functions and moves the arrays, so call it before reading the profile.
// `folders` are searched as well. Either list may be NULL.
bool profile_add_names(Profile *profile, const char *const *specs, const char *const *folders,
                       GError **error);

// Chooses the weights; false if the recording has no such. Call it after adding names, and before
// making a selection.
bool profile_weigh_by(Profile *profile, Metric metric);

// For a recording with spans: replaces the weights. Returns the samples and their weights, all 0,
// for the caller to change before it makes a selection.
uint64_t *profile_weigh_anew(Profile *profile, Weighing weighing, ProfileSample **samples);

// Whether coming to the stack's innermost location was a call of its function.
bool profile_enters_function(const Profile *profile, uint32_t stack);

// The page with this id, or NULL.
const CodePage *profile_page(const Profile *profile, uint32_t id);

// Whether it was recorded as sums of calls, and whether it is shown so.
static inline bool profile_is_summed(const Profile *profile)
{
    return profile->setup.event == EVENT_CALLS;
}

static inline bool profile_has_calls(const Profile *profile)
{
    return profile_is_summed(profile) && profile->weighing == ON_CPU;
}

static inline Metric profile_metric(const Profile *profile)
{
    if (profile_has_calls(profile) || profile->weighing != ON_CPU)
        return profile->metric;
    return profile->setup.event == EVENT_INSTRUCTIONS ? METRIC_INSTRUCTIONS : METRIC_SAMPLES;
}

// As --metric spells them.
extern const char *const metric_names[];

// Whether it has a count for each instruction, and no stacks.
static inline bool profile_counts_instructions(const Profile *profile)
{
    return profile->setup.event == EVENT_INSTRUCTIONS;
}

// Whether the weights are exact counts, rather than measures of time.
static inline bool profile_is_exact(const Profile *profile)
{
    return profile_metric(profile) == METRIC_CALLS ||
           profile_metric(profile) == METRIC_INSTRUCTIONS;
}

// Whether samples were taken by the guest's own clock rather than the host's.
static inline bool profile_by_guest_clock(const Profile *profile)
{
    return profile->setup.clock.instruction_ns > 0;
}

static inline const char *profile_clock_name(const Profile *profile)
{
    return profile_by_guest_clock(profile) ? "guest" : "host";
}

static inline uint64_t profile_weight(const Profile *profile, size_t sample)
{
    return profile->weights ? profile->weights[sample] : 1;
}

// The weight as it was recorded.
static inline uint64_t profile_own_weight(const Profile *profile, size_t sample)
{
    return profile->own_weights ? profile->own_weights[sample] : 1;
}

static inline const LabelSet *profile_labels(const Profile *profile, size_t sample)
{
    return sample < profile->labelled_count ? profile->labels[sample] : NULL;
}

// The function that really holds a location, with the line in its own body.
static inline const ProfileLine *profile_real_line(const ProfileLocation *location)
{
    return &location->lines[location->line_count - 1];
}

// NULL for PROFILE_NO_IMAGE.
static inline const char *profile_image_path(const Profile *profile, uint32_t image)
{
    return image == PROFILE_NO_IMAGE ? NULL : profile->images[image].path;
}
