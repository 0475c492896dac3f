// How far one function's time may differ between the two sides of a comparison by chance.
//
// A recording's time slices show how well that run was measured. They cannot show how another run
// would have gone: only the spread between recordings does. So an assumed noise between runs is
// allowed for, and it shrinks as recordings are added. docs/reference/diff.md has the formulas.
#pragma once

#include <stdint.h>

#include "diff/common_scale.h"

// More are not worth asking for: a change that needs them is as likely to be none.
#define DIFF_MAX_RECORDINGS_ADVISED 8

enum {
    DIFF_BEFORE,
    DIFF_AFTER,
    DIFF_SIDE_COUNT
};

typedef struct {
    double value;
    double low;
    double high;
} DiffEstimate;

// What holds for every function.
typedef struct {
    uint32_t recordings[DIFF_SIDE_COUNT];
    double stolen[DIFF_SIDE_COUNT]; // the part of the time that the host took; below 1
    double deviations;              // half an interval's width, in standard deviations
    double assumed;                 // the relative change that the host may cause between two runs
    Scatter scatter;
} DiffNoise;

// One function, with the side after divided by the common scale.
typedef struct {
    double shares[DIFF_SIDE_COUNT];
    double variances[DIFF_SIDE_COUNT]; // of those, as measured
} DiffContrast;

// How many standard deviations a normal variable exceeds, either way, with this chance.
double diff_noise_deviations(double chance);

// The assumed noise of the mean of so many recordings.
double diff_noise_assumed(const DiffNoise *noise);

// The relative change that the scatter allows.
double diff_noise_scattered(const DiffNoise *noise);

// The share after less the share before.
DiffEstimate diff_noise_change(const DiffNoise *noise, const DiffContrast *contrast);

// For a change whose interval includes 0: how many recordings a side, each as long as these, would
// most likely prove it if it is as large as it seems. 0 if the samples do not suggest a change, or
// if it would take more than DIFF_MAX_RECORDINGS_ADVISED.
uint32_t diff_noise_recordings_needed(const DiffNoise *noise, const DiffContrast *contrast);
