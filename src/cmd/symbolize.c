#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <unistd.h>

#include "base/text.h"
#include "base/text_decoder.h"
#include "cmd/commands.h"
#include "placement/symbolizer.h"
#include "profile/profile.h"
#include "view/json_writer.h"
#include "view/pasted_text.h"
#include "view/return_check.h"

#define BATCH_BYTES (1 << 20)  // of input that is named in one go
#define ENOUGH_FALSE_RETURNS 3 // to warn before the input ends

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

typedef struct {
    Symbolizer *symbolizer;
    gboolean json;
    gboolean return_addresses;
    size_t answers;
    bool hinted;
    bool warned_of_rival;
    bool warned_of_build;
    size_t returns_checked;
    size_t returns_false; // those that follow no call
    uint64_t first_false;
    const Image *first_false_image;
} Job;

typedef struct {
    const Mention *mention;
    bool has_address; // false for a function that was not found
    uint64_t address;
    Spot spot;
    ReturnVerdict verdict;
    uint32_t depth;
    SourceFrame frames[IMAGE_MAX_INLINE_DEPTH];
} Answer;

static void add_printable(json_object *parent, const char *key, const char *text)
{
    g_autofree char *printable = text ? text_printable(text) : NULL;
    json_add_text(parent, key, printable);
}

static void print_json(const Answer *answer)
{
    json_object *root = json_object_new_object();
    if (answer->has_address)
        json_add_address(root, "address", answer->address);
    else
        json_add_text(root, "address", NULL);
    json_object *frames = json_add_array(root, "frames");
    for (uint32_t i = 0; i < answer->depth; i++) {
        json_object *frame = json_add_object(frames, NULL);
        add_printable(frame, "name", answer->frames[i].function);
        add_printable(frame, "file", answer->frames[i].file);
        json_add_count(frame, "line", answer->frames[i].line);
    }
    add_printable(root, "image", answer->spot.image ? image_path(answer->spot.image) : NULL);
    if (answer->verdict == RETURN_UNCHECKED)
        json_add_text(root, "follows_call", NULL);
    else
        json_add_flag(root, "follows_call", answer->verdict == RETURN_FOLLOWS_CALL);
    puts(json_object_to_json_string_ext(root, JSON_C_TO_STRING_NOSLASHESCAPE));
    json_object_put(root);
}

static void print_frame(const SourceFrame *frame, const char *remark)
{
    g_autofree char *function = text_printable(frame->function);
    printf("  %s", function);
    if (frame->file) {
        g_autofree char *file = text_printable(frame->file);
        printf(" at %s", file);
        if (frame->line)
            printf(":%" PRIu32, frame->line);
    }
    puts(remark);
}

static void print_text(const Answer *answer)
{
    if (!answer->has_address) {
        g_autofree char *name = text_printable(answer->mention->name);
        printf("%s+0x%" PRIx64 "  [no single function has this name%s]\n", name,
               answer->mention->number, answer->mention->size ? " and size" : "");
        return;
    }
    const char *doubt = answer->verdict == RETURN_FOLLOWS_NO_CALL ? "  [follows no call]" : "";
    int width = printf("0x%" PRIx64, answer->address);
    if (answer->depth == 0)
        puts(answer->spot.image ? "  [no symbol covers this code]" : "  [outside the code]");
    for (uint32_t i = 0; i < answer->depth; i++) {
        printf("%*s", i > 0 ? width : 0, "");
        print_frame(&answer->frames[i], i + 1 < answer->depth ? " (inlined)" : doubt);
    }
}

static void warn_once(Job *job, const Answer *answer)
{
    const Spot *spot = &answer->spot;
    if (answer->has_address && !spot->image && !job->hinted) {
        g_autofree char *hint = symbolizer_offset_hint(job->symbolizer);
        command_warn("0x%" PRIx64 " is outside every file: %s", answer->address, hint);
        job->hinted = true;
    }
    if (spot->rival && !job->warned_of_rival) {
        command_warn("both %s and %s have code at 0x%" PRIx64 "; the first is used. Put the "
                     "right file first, or give each its @OFFSET",
                     image_path(spot->image), image_path(spot->rival), answer->address);
        job->warned_of_rival = true;
    }
}

static void check_return(Job *job, Answer *answer)
{
    const Mention *mention = answer->mention;
    answer->verdict = RETURN_UNCHECKED;
    if (!job->return_addresses || mention->is_pc || !answer->spot.image)
        return;
    answer->verdict = return_check(answer->spot.image, answer->spot.file_address + 1);
    // A register may point at any code, so it says nothing about the build.
    if (answer->verdict == RETURN_UNCHECKED || mention->is_stray)
        return;
    job->returns_checked++;
    if (answer->verdict == RETURN_FOLLOWS_NO_CALL && job->returns_false++ == 0) {
        job->first_false = answer->address;
        job->first_false_image = answer->spot.image;
    }
}

// A true backtrace has a few such addresses too, where a trap came or a thread began.
static void warn_of_false_returns(Job *job, bool at_end)
{
    bool most = job->returns_false * 2 > job->returns_checked;
    if (job->warned_of_build || job->returns_false == 0 ||
        !(at_end || (most && job->returns_false >= ENOUGH_FALSE_RETURNS)))
        return;
    job->warned_of_build = true;
    fflush(stdout);
    command_warn("no call precedes 0x%" PRIx64 " in %s (%zu of %zu return addresses): %sthe "
                 "backtrace is %sfrom another build or has another offset, and the names are wrong",
                 job->first_false, image_path(job->first_false_image), job->returns_false,
                 job->returns_checked, most ? "" : "unless a trap came or a thread began there, ",
                 most ? "probably " : "");
}

static void locate(const Job *job, const Mention *mention, Answer *answer)
{
    const Symbolizer *symbolizer = job->symbolizer;
    const Image *only = NULL;
    uint64_t start = 0;
    if (mention->name)
        only = symbolizer_find_function(symbolizer, mention->name, mention->size, &start);
    answer->mention = mention;
    answer->address = start + mention->number;
    if (mention->name && !only && !mention->size)
        only =
            symbolizer_find_in_file(symbolizer, mention->name, mention->number, &answer->address);
    answer->has_address = only || !mention->name;
    bool is_return = job->return_addresses && !mention->is_pc;
    answer->spot = answer->has_address
                       ? symbolizer_locate(symbolizer, only, answer->address, is_return)
                       : (Spot){0};
}

static void answer_all(Job *job, const GArray *mentions)
{
    Answer answer = {0};
    g_autofree Spot *spots = g_new(Spot, mentions->len);
    for (unsigned i = 0; i < mentions->len; i++) {
        locate(job, &g_array_index(mentions, Mention, i), &answer);
        spots[i] = answer.spot;
    }
    symbolizer_prepare(job->symbolizer, spots, mentions->len);

    for (unsigned i = 0; i < mentions->len; i++) {
        uint64_t previous = answer.address;
        locate(job, &g_array_index(mentions, Mention, i), &answer);
        bool says_nothing_new = answer.mention->restates && spots[i - 1].image &&
                                (!answer.has_address || answer.address == previous);
        if (says_nothing_new || (!answer.spot.image && !answer.mention->surely_code))
            continue;
        answer.depth = symbolizer_name(&answer.spot, answer.frames);
        check_return(job, &answer);
        (job->json ? print_json : print_text)(&answer);
        warn_once(job, &answer);
        job->answers++;
    }
    warn_of_false_returns(job, false);
}

static bool is_code(const void *symbolizer, uint64_t address)
{
    // A return address may lie just past the last instruction.
    return symbolizer_locate(symbolizer, NULL, address, false).image ||
           symbolizer_locate(symbolizer, NULL, address, true).image;
}

static void scan_line(const Job *job, GArray *mentions, const char *line, size_t length)
{
    mentions_scan(mentions, line, length, &(CodeTest){job->symbolizer, is_code});
}

// Answers the complete lines of `input`, and leaves the rest there.
static void answer_lines(Job *job, GString *input)
{
    g_autoptr(GArray) mentions = mentions_new();
    size_t start = 0;
    for (size_t i = 0; i < input->len; i++) {
        if (input->str[i] != '\n' && input->str[i] != '\r')
            continue;
        scan_line(job, mentions, input->str + start, i - start);
        start = i + 1;
    }
    g_string_erase(input, 0, (gssize)start);
    answer_all(job, mentions);
}

static bool has_input_within(int timeout_ms)
{
    return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, timeout_ms) > 0;
}

// Whatever has arrived is answered before more is waited for.
static bool answer_standard_input(Job *job, GError **error)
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
        answer_lines(job, input);
        if (fflush(stdout) != 0 || ferror(stdout))
            return true; // command_finish() says why
    }
    if (job->answers == 0) {
        g_autofree char *hint = symbolizer_offset_hint(job->symbolizer);
        command_warn("the input holds no address of code: %s", hint);
    }
    return true;
}

static bool scan_operands(const Job *job, char **operands, int count, GArray *mentions,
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
        scan_line(job, mentions, text, strlen(text));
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
    Job job = {symbolizer, flags->json, flags->return_addresses};
    g_autoptr(GArray) operands = mentions_new();
    if (!open_files(symbolizer, flags->specs, flags->recording, error) ||
        !scan_operands(&job, call->argv + 1, call->argc - 1, operands, error))
        return false;

    if (operands->len > 0)
        answer_all(&job, operands);
    else if (!answer_standard_input(&job, error))
        return false;
    warn_of_false_returns(&job, true);
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    symbolizer_add_warnings(symbolizer, warnings);
    for (unsigned i = 0; i < warnings->len; i++)
        command_warn("%s", (const char *)warnings->pdata[i]);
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
