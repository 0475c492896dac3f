// Writes a made-up recording of a chosen size, the same each time.
//
//   synthesize FILE SAMPLES STACKS CPUS
//
// It has CPUS vCPUs at 1000 Hz, and exactly STACKS distinct stacks among its busy samples.
#include <stdio.h>

#include "recording/encoder.h"
#include "recording/output.h"

#define PERIOD_NS 1000000
#define FUNCTIONS 5000
#define FUNCTION_BYTES 256
#define CODE_START 0x100000
#define MAX_DEPTH 48
#define IDLE_ONE_IN 10
#define SAMPLES_PER_PIECE 50000

typedef struct {
    uint32_t depth;
    uint32_t functions[MAX_DEPTH]; // outermost first
} Path;

// Favours low numbers, as time favours a few stacks.
static uint32_t skewed(GRand *random, uint32_t count)
{
    double fraction = g_rand_double(random);
    return (uint32_t)(fraction * fraction * fraction * count);
}

// Each path branches off an earlier one.
static Path *make_paths(GRand *random, uint32_t count)
{
    Path *paths = g_new0(Path, count);
    g_autoptr(GHashTable) seen =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    for (uint32_t made = 0; made < count;) {
        Path path = made ? paths[g_rand_int_range(random, 0, (int)made)] : (Path){.depth = 1};
        path.depth = MIN(path.depth, MAX_DEPTH - 3);
        for (int more = g_rand_int_range(random, 1, 4); more > 0; more--)
            path.functions[path.depth++] = 1 + skewed(random, FUNCTIONS - 1);
        if (g_hash_table_add(seen, g_bytes_new(path.functions, path.depth * sizeof(uint32_t))))
            paths[made++] = path;
    }
    return paths;
}

static void add_sample(Encoder *encoder, uint64_t index, uint32_t cpus, const Path *path)
{
    Frame frames[MAX_DEPTH];
    Sample sample = {.time_ns = (int64_t)(index / cpus) * PERIOD_NS,
                     .weight = 1,
                     .cpu = index % cpus,
                     .kind = path ? SAMPLE_KERNEL : SAMPLE_IDLE,
                     .depth = path ? path->depth : 0,
                     .frames = frames};
    for (uint32_t i = 0; i < sample.depth; i++) {
        uint64_t function = path->functions[path->depth - 1 - i];
        frames[i] = (Frame){.address = CODE_START + function * FUNCTION_BYTES + 8,
                            .flags = i ? FRAME_RETURN : 0,
                            .isa = ISA_X86_64};
    }
    encoder_add_sample(encoder, &sample);
}

static void add_names(Encoder *encoder)
{
    encoder_set_image(encoder, 0, &(ImageInfo){"synthetic", "/synthetic", "0", .placed = true});
    for (uint32_t i = 0; i < encoder_location_count(encoder); i++) {
        Frame frame = encoder_location(encoder, i);
        uint32_t function = (frame.address - CODE_START) / FUNCTION_BYTES;
        g_autofree char *name = g_strdup_printf("function_%u", function);
        g_autofree char *file = g_strdup_printf("part_%u.c", function / 50);
        encoder_set_name(encoder, i,
                         &(CodeName){.file_address = frame_code_address(&frame),
                                     .function_start = CODE_START + function * FUNCTION_BYTES,
                                     .depth = 1,
                                     .frames = {{name, file, 1 + function % 50 * 20}}});
    }
}

static void flush(Encoder *encoder, Output *output)
{
    g_autoptr(GPtrArray) pieces = encoder_take(encoder);
    output_append(output, pieces);
}

static bool synthesize(const char *file, uint64_t samples, uint32_t stacks, uint32_t cpus,
                       GError **error)
{
    RecordingSetup setup = {.sampler = "plugin",
                            .arch = "x86_64",
                            .accelerator = ACCELERATOR_TCG,
                            .event = EVENT_TIME,
                            .call_graph = "fp",
                            .command_line = "synthesize",
                            .frequency = 1e9 / PERIOD_NS};
    g_autoptr(Encoder) encoder = encoder_new(&setup, 0);
    g_autoptr(GPtrArray) first = encoder_take(encoder);
    Output *output = output_create(file, first, error);
    if (!output)
        return false;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autofree Path *paths = make_paths(random, stacks);
    encoder_add_warning(encoder, "this recording is synthetic");
    for (uint64_t i = 0; i < samples; i++) {
        if (i < stacks)
            add_sample(encoder, i, cpus, &paths[i]);
        else if (g_rand_int_range(random, 0, IDLE_ONE_IN) == 0)
            add_sample(encoder, i, cpus, NULL);
        else
            add_sample(encoder, i, cpus, &paths[skewed(random, stacks)]);
        if (i % SAMPLES_PER_PIECE == 0)
            flush(encoder, output);
    }
    int64_t elapsed_ns = (int64_t)((samples + cpus - 1) / cpus) * PERIOD_NS;
    add_names(encoder);
    encoder_add_mark(encoder, elapsed_ns / 2, "halfway");
    encoder_set_totals(encoder, &(RecordingTotals){.elapsed_ns = elapsed_ns});
    encoder_finish(encoder);
    flush(encoder, output);
    return output_close(output, error);
}

int main(int argc, char **argv)
{
    guint64 samples = 0;
    guint64 stacks = 0;
    guint64 cpus = 0;
    if (argc != 5 || !g_ascii_string_to_unsigned(argv[2], 10, 1, INT32_MAX, &samples, NULL) ||
        !g_ascii_string_to_unsigned(argv[3], 10, 1, samples, &stacks, NULL) ||
        !g_ascii_string_to_unsigned(argv[4], 10, 1, 1024, &cpus, NULL)) {
        fputs("usage: synthesize FILE SAMPLES STACKS CPUS, with no more stacks than samples\n",
              stderr);
        return 2;
    }
    g_autoptr(GError) error = NULL;
    if (synthesize(argv[1], samples, stacks, cpus, &error))
        return 0;
    fprintf(stderr, "synthesize: %s\n", error->message);
    return 1;
}
