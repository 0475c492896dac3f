#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/text_decoder.h"
#include "cmd/commands.h"
#include "profile/profile.h"
#include "view/backtrace.h"

#define BATCH_BYTES (1 << 20) // of input that is named in one go

typedef struct {
    char **specs;
    char *recording;
    gboolean return_addresses;
    gboolean json;
} SymbolizeFlags;

static const Option symbolize_options[] = {
    {"kernel", 'k', OPTION_FIELD(SymbolizeFlags, specs), "FILE[@OFFSET]",
     "A file of code; OFFSET is added to its addresses. Repeatable", PATH_OF_FILE},
    {"input", 'i', OPTION_FIELD(SymbolizeFlags, recording), "RECORDING",
     "Take the files and their offsets from a recording", PATH_OF_FILE},
    {"return-addresses", 'r', OPTION_FIELD(SymbolizeFlags, return_addresses), NULL,
     "Name the call before each address, as a backtrace needs"},
    {"json", 0, OPTION_FIELD(SymbolizeFlags, json), NULL, "Print a JSON object for each address"},
    {NULL},
};

static const OptionGroup groups[] = {
    {"Naming", symbolize_options},
    {NULL},
};

// Answers the complete lines of `input`, and leaves the rest there.
static void answer_lines(Backtrace *trace, GString *input)
{
    g_autoptr(GArray) mentions = mentions_new();
    size_t start = 0;
    for (size_t i = 0; i < input->len; i++) {
        if (input->str[i] != '\n' && input->str[i] != '\r')
            continue;
        backtrace_scan(trace, mentions, input->str + start, i - start);
        start = i + 1;
    }
    g_string_erase(input, 0, (gssize)start);
    backtrace_print(trace, mentions);
}

static bool has_input_within(int timeout_ms)
{
    return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, timeout_ms) > 0;
}

// Whatever has arrived is answered before more is waited for.
static bool answer_standard_input(Backtrace *trace, GError **error)
{
    if (isatty(STDIN_FILENO))
        command_note("Paste addresses or a panic message; Ctrl-D ends.");
    g_autoptr(TextDecoder) decoder = text_decoder_new();
    g_autoptr(GString) input = g_string_new(NULL);
    for (bool ended = false; !ended;) {
        char block[1 << 16];
        ssize_t size = read(STDIN_FILENO, block, sizeof block);
        if (size < 0 && errno != EINTR && errno != EAGAIN)
            return error_set(error, ERROR_FAILED, "cannot read standard input: %s",
                             g_strerror(errno));
        if (size < 0) {
            has_input_within(-1);
            continue;
        }
        ended = size == 0;
        text_decoder_feed(decoder, block, (size_t)size, input);
        if (ended)
            g_string_append_c(input, '\n');
        if (!ended && input->len < BATCH_BYTES && has_input_within(0))
            continue;
        answer_lines(trace, input);
        if (fflush(stdout) != 0 || ferror(stdout))
            return true; // command_finish() says why
    }
    if (trace->answers == 0) {
        g_autofree char *hint = symbolizer_offset_hint(trace->symbolizer);
        command_warn("the input holds no address of code: %s", hint);
    }
    return true;
}

static bool scan_operands(const Backtrace *trace, char **operands, int count, GArray *mentions,
                          GError **error)
{
    for (int i = 0; i < count; i++) {
        if (g_str_equal(operands[i], "--") || (count == 1 && g_str_equal(operands[i], "-")))
            continue;
        unsigned before = mentions->len;
        // The shell splits an unquoted `Kernel + 0x1234`.
        bool is_sum = i + 2 < count && g_str_equal(operands[i + 1], "+");
        g_autofree char *text =
            g_strconcat(operands[i], is_sum ? "+" : NULL, is_sum ? operands[i + 2] : NULL, NULL);
        i += is_sum ? 2 : 0;
        backtrace_scan(trace, mentions, text, strlen(text));
        if (mentions->len == before)
            return error_set(error, ERROR_USAGE,
                             "'%s' is not an address: write up to 16 hex digits, or "
                             "FUNCTION+0xOFFSET. A file of code goes after -k, and a log on "
                             "standard input",
                             text);
    }
    for (unsigned i = 0; i < mentions->len; i++)
        g_array_index(mentions, Mention, i).surely_code = true;
    return true;
}

static bool open_files(Symbolizer *symbolizer, char **specs, const char *recording, GError **error)
{
    if (!specs && !recording)
        return error_set(error, ERROR_USAGE,
                         "give the file that holds the code with -k FILE[@OFFSET], or a recording "
                         "with -i");
    g_autoptr(Profile) profile = recording ? profile_load(recording, error) : NULL;
    if (recording && !profile)
        return false;
    const ImageInfo *recorded = profile ? profile->images : NULL;
    uint32_t recorded_count = profile ? profile->image_count : 0;
    for (; specs && *specs; specs++) {
        if (!symbolizer_add_file(symbolizer, *specs, recorded, recorded_count, error))
            return false;
    }
    for (uint32_t i = 0; i < recorded_count; i++) {
        g_autoptr(GError) reason = NULL;
        if (recorded[i].placed && !symbolizer_add_recorded(symbolizer, &recorded[i], &reason))
            command_warn("%s", reason->message);
    }
    return symbolizer_count(symbolizer) > 0 ||
           error_set(error, ERROR_FAILED,
                     "no file that ran in %s can be used; give one with -k FILE[@OFFSET]",
                     recording);
}

static bool run_symbolize(Invocation *call, GError **error)
{
    const SymbolizeFlags *flags = call->flags;
    g_autoptr(Symbolizer) symbolizer = symbolizer_new();
    Backtrace trace = {symbolizer, flags->json, flags->return_addresses, stdout, command_warn};
    g_autoptr(GArray) operands = mentions_new();
    if (!open_files(symbolizer, flags->specs, flags->recording, error) ||
        !scan_operands(&trace, call->argv + 1, call->argc - 1, operands, error))
        return false;

    if (operands->len > 0)
        backtrace_print(&trace, operands);
    else if (!answer_standard_input(&trace, error))
        return false;
    backtrace_finish(&trace);
    return true;
}

const Command command_symbolize = {
    .name = "symbolize",
    .summary = "Name the addresses in a panic or a log",
    .operands = "[ADDRESS...]",
    .example = "qprof symbolize -r -k vmlinux@0x35200000 < panic.txt",
    .groups = groups,
    .flags_size = sizeof(SymbolizeFlags),
    .run = run_symbolize,
};
