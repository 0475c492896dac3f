// Makes short system calls, and reports ten times a second how long one of the longest
// interruptions of them lasted. With 5,000 samples a second that is the median sample: timer ticks
// are longer but far fewer, and the host's own interruptions are shorter.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define WINDOW_NS 1e8
#define RANK 250
// A turn of the loop takes a fraction of this, and a sample more.
#define GAP_NS 1500
#define MAX_GAPS 100000

static double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static int longest_first(const void *left, const void *right)
{
    return (*(const double *)left < *(const double *)right) -
           (*(const double *)left > *(const double *)right);
}

int main(void)
{
    double start_ns = now_ns();
    uint64_t start = __builtin_ia32_rdtsc();
    sleep(1);
    double cycle_ns = (now_ns() - start_ns) / (double)(__builtin_ia32_rdtsc() - start);
    uint64_t least = (uint64_t)(GAP_NS / cycle_ns);
    uint64_t window = (uint64_t)(WINDOW_NS / cycle_ns);
    static double gaps[MAX_GAPS];
    for (;;) {
        size_t count = 0;
        for (uint64_t last = start = __builtin_ia32_rdtsc(); last - start < window;) {
            getppid();
            uint64_t now = __builtin_ia32_rdtsc();
            if (now - last > least && count < MAX_GAPS)
                gaps[count++] = (double)(now - last) * cycle_ns;
            last = now;
        }
        qsort(gaps, count, sizeof *gaps, longest_first);
        printf("gap %.0f\n", count > RANK ? gaps[RANK] : 0);
        fflush(stdout);
    }
}
