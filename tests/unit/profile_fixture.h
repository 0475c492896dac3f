// Builds small profiles in memory, from stacks written as text.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "profile/profile.h"

#define FIXTURE_OFFSET UINT64_C(0xffffffff80000000)
#define FIXTURE_CAPACITY 256

typedef struct {
    Profile profile;
    ImageInfo images[2];
    ProfileFunction functions[FIXTURE_CAPACITY];
    ProfileLocation locations[FIXTURE_CAPACITY];
    ProfileLine lines[FIXTURE_CAPACITY][2];
    ProfileStack stacks[FIXTURE_CAPACITY];
    ProfileSample samples[FIXTURE_CAPACITY];
    uint64_t weights[FIXTURE_CAPACITY];
} Fixture;

typedef struct {
    // Root first, with "|" between frames. A frame is NAME, then perhaps "@FILE" to tell it from a
    // namesake, "=LINE", and "+INLINED". A name in brackets is a bucket.
    const char *stack;
    uint64_t weight;
    SampleKind kind;
    StackEnd end;
    uint16_t cpu;
} FixtureSample;

static inline uint32_t fixture_function(Fixture *fixture, const char *spec)
{
    g_auto(GStrv) parts = g_strsplit(spec, "@", 2);
    const char *name = g_intern_string(parts[0]);
    const char *file = g_intern_string(parts[1] ? parts[1] : "src/kernel.c");
    bool bucket = name[0] == '[';
    uint32_t id = 0;
    while (
        id < fixture->profile.function_count &&
        (fixture->functions[id].name != name || (!bucket && fixture->functions[id].file != file)))
        id++;
    fixture->functions[id] = bucket ? (ProfileFunction){name, NULL, 0, PROFILE_NO_IMAGE, true}
                                    : (ProfileFunction){name, file, 0x1000 * (id + 1), 0, false};
    fixture->profile.function_count = MAX(fixture->profile.function_count, id + 1);
    return id;
}

// A line's code lies as many bytes into its function as the line's number.
static inline uint32_t fixture_location(Fixture *fixture, const char *spec)
{
    g_auto(GStrv) chain = g_strsplit(spec, "+", 2);
    g_auto(GStrv) real = g_strsplit(chain[0], "=", 2);
    uint32_t id = fixture->profile.location_count++;
    assert_true(id < FIXTURE_CAPACITY);
    uint32_t line = real[1] ? g_ascii_strtoull(real[1], NULL, 10) : 1;
    uint32_t function_id = fixture_function(fixture, real[0]);
    const ProfileFunction *function = &fixture->functions[function_id];
    uint32_t count = 0;
    if (chain[1])
        fixture->lines[id][count++] = (ProfileLine){fixture_function(fixture, chain[1]), 7, "a.h"};
    fixture->lines[id][count++] = (ProfileLine){function_id, line, function->file};
    fixture->locations[id] = (ProfileLocation){
        .frame = {.address = FIXTURE_OFFSET + function->start + line, .page = 1},
        .file_address = function->start + line,
        .image = function->image,
        .line_count = count,
        .lines = fixture->lines[id],
    };
    return id;
}

// The samples lie a second apart, from time 0. Free it with g_free().
static inline Fixture *fixture_new(const FixtureSample *samples, size_t count)
{
    Fixture *fixture = g_new0(Fixture, 1);
    Profile *profile = &fixture->profile;
    fixture->images[0] =
        (ImageInfo){.path = "boot/kernel", .placed = true, .offset = FIXTURE_OFFSET};
    fixture->images[1] = (ImageInfo){.path = "stale"};
    *profile = (Profile){
        .path = "test.data",
        .setup = {"gdb",
                  "x86_64",
                  {10, 0, "10.0.0"},
                  ACCELERATOR_TCG,
                  EVENT_TIME,
                  "fp",
                  "qprof record",
                  10,
                  .stops_machine = true},
        .totals = {.elapsed_ns = 10000000000, .paused_ns = 250000000, .lost_samples = 3},
        .complete = true,
        .images = fixture->images,
        .image_count = 2,
        .functions = fixture->functions,
        .locations = fixture->locations,
        .stacks = fixture->stacks,
        .stack_count = 1,
        .samples = fixture->samples,
        .weights = fixture->weights,
        .own_weights = fixture->weights,
        .sample_count = count,
    };
    for (size_t i = 0; i < count; i++) {
        g_auto(GStrv) frames = g_strsplit(samples[i].stack, "|", -1);
        uint32_t stack = PROFILE_EMPTY_STACK;
        for (uint32_t depth = 0; frames[depth]; depth++) {
            uint32_t location = fixture_location(fixture, frames[depth]);
            fixture->stacks[profile->stack_count] =
                (ProfileStack){location, stack, depth + 1, samples[i].end};
            stack = profile->stack_count++;
        }
        fixture->samples[i] =
            (ProfileSample){(int64_t)i * 1000000000, stack, samples[i].cpu, samples[i].kind};
        fixture->weights[i] = samples[i].weight;
        profile->cpu_count = MAX(profile->cpu_count, samples[i].cpu + 1U);
    }
    return fixture;
}

// 100 busy samples, 50 idle ones, and a parked vCPU.
static inline Fixture *fixture_typical(void)
{
    static const FixtureSample samples[] = {
        {"main|walk=5|walk=5|walk=6|leaf=2", 40},
        {"main|walk=9", 10},
        {"main|fault|leaf=3+unlock", 25, .cpu = 1},
        {"fault|leaf=2", 5, .end = STACK_CUT_UNREADABLE},
        {"[user]", 18, SAMPLE_USER, .cpu = 1},
        {"main|panic", 2, SAMPLE_STUCK},
        {"main|halt", 30, SAMPLE_IDLE},
        {"", 20, SAMPLE_IDLE, .cpu = 1},
        {"", 100, SAMPLE_PARKED, .cpu = 2},
    };
    return fixture_new(samples, G_N_ELEMENTS(samples));
}
