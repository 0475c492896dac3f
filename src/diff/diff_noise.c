#include "diff/diff_noise.h"

#include <glib.h>
#include <math.h>
#include <stdbool.h>

// A function's cost under emulation depends on where its code happens to lie in QEMU's caches.
// That can multiply a small share for a whole run; at this share it doubles the assumed variance.
#define SMALL_SHARE 0.02
// The samples suggest a change if it is this many standard deviations of what was measured.
#define SUGGESTIVE_DEVIATIONS 3.0
// Advice leaves this many standard deviations to spare, so that it holds nine times in ten.
#define SPARE_DEVIATIONS 1.28
// The assumed noise is a bound. Advice takes the usual standard deviation to be this part of it.
#define USUAL_NOISE 0.25

static double square(double value)
{
    return value * value;
}

double diff_noise_deviations(double chance)
{
    double low = 0;
    double high = 10;
    while (high - low > 1e-6) {
        double middle = (low + high) / 2;
        if (erfc(middle / G_SQRT2) > chance)
            low = middle;
        else
            high = middle;
    }
    return high;
}

// The mean, over the two sides, of 1 / recordings to that power.
static double mean_inverse(const DiffNoise *noise, double power)
{
    return (pow(noise->recordings[DIFF_BEFORE], -power) +
            pow(noise->recordings[DIFF_AFTER], -power)) /
           2;
}

double diff_noise_assumed(const DiffNoise *noise)
{
    return noise->assumed * sqrt(mean_inverse(noise, 1));
}

static double measured_variance(const DiffContrast *contrast)
{
    return contrast->variances[DIFF_BEFORE] + contrast->variances[DIFF_AFTER];
}

// As the scatter is itself an estimate, the deviations are Student's, by the first term of Fisher's
// expansion.
double diff_noise_scattered(const DiffNoise *noise)
{
    if (noise->scatter.deviation <= 0)
        return 0;
    double widening = 1 + (square(noise->deviations) + 1) / (4 * noise->scatter.freedom);
    return expm1(noise->deviations * widening * noise->scatter.deviation);
}

DiffEstimate diff_noise_change(const DiffNoise *noise, const DiffContrast *contrast)
{
    double before = contrast->shares[DIFF_BEFORE];
    double after = contrast->shares[DIFF_AFTER];
    double relative = fmax(diff_noise_assumed(noise), diff_noise_scattered(noise));
    // This falls with the number of recordings, not with its root: one odd run among several is
    // averaged down, and it also shows in the measured variance.
    double small = square(noise->assumed) * SMALL_SHARE * mean_inverse(noise, 2);
    // On a busy host, code that wakes QEMU's other threads can cost several times more in one run
    // than in the next, probably by which share a core. This factor is fitted to such runs.
    small /= 1 - fmax(noise->stolen[DIFF_BEFORE], noise->stolen[DIFF_AFTER]);
    double margin = sqrt(square(noise->deviations) * measured_variance(contrast) +
                         square(relative * fmin(before, after)) + small * fmax(before, after));
    // Work that a timer drives goes by the wall clock, so its share grows when time is stolen.
    double load = (1 - noise->stolen[DIFF_BEFORE]) / (1 - noise->stolen[DIFF_AFTER]);
    return (DiffEstimate){
        .value = after - before,
        .low = after / fmax(load, 1) - before - margin,
        .high = after - before * fmin(load, 1) + margin,
    };
}

static bool would_settle(DiffNoise noise, DiffContrast contrast, uint32_t recordings)
{
    double scatter_per_run = noise.scatter.deviation / sqrt(mean_inverse(&noise, 1));
    for (int side = 0; side < DIFF_SIDE_COUNT; side++) {
        double per_run = contrast.variances[side] * noise.recordings[side];
        if (noise.recordings[side] == 1)
            per_run += square(USUAL_NOISE * noise.assumed * contrast.shares[side]);
        noise.recordings[side] = MAX(noise.recordings[side], recordings);
        contrast.variances[side] = per_run / noise.recordings[side];
    }
    noise.scatter.deviation = scatter_per_run * sqrt(mean_inverse(&noise, 1));
    DiffEstimate change = diff_noise_change(&noise, &contrast);
    return fmax(change.low, -change.high) > SPARE_DEVIATIONS * sqrt(measured_variance(&contrast));
}

uint32_t diff_noise_recordings_needed(const DiffNoise *noise, const DiffContrast *contrast)
{
    double change = contrast->shares[DIFF_AFTER] - contrast->shares[DIFF_BEFORE];
    if (fabs(change) <= SUGGESTIVE_DEVIATIONS * sqrt(measured_variance(contrast)))
        return 0;
    uint32_t fewest = MIN(noise->recordings[DIFF_BEFORE], noise->recordings[DIFF_AFTER]);
    for (uint32_t count = fewest + 1; count <= DIFF_MAX_RECORDINGS_ADVISED; count++) {
        if (would_settle(*noise, *contrast, count))
            return count;
    }
    return 0;
}
