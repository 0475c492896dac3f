#include "view/backtrace.h"

#include <inttypes.h>

#include "base/text.h"
#include "view/json_writer.h"
#include "view/return_check.h"

#define ENOUGH_FALSE_RETURNS 3 // to warn before the input ends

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

static void print_json(FILE *out, const Answer *answer)
{
    json_object *root = json_object_new_object();
    json_add_address_or_null(root, "address", answer->has_address, answer->address);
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
    fprintf(out, "%s\n", json_object_to_json_string_ext(root, JSON_C_TO_STRING_NOSLASHESCAPE));
    json_object_put(root);
}

static void print_frame(FILE *out, const SourceFrame *frame, const char *remark)
{
    g_autofree char *function = text_printable(frame->function);
    fprintf(out, "  %s", function);
    if (frame->file) {
        g_autofree char *file = text_printable(frame->file);
        fprintf(out, " at %s", file);
        if (frame->line)
            fprintf(out, ":%" PRIu32, frame->line);
    }
    fprintf(out, "%s\n", remark);
}

static void print_text(FILE *out, const Answer *answer)
{
    if (!answer->has_address) {
        g_autofree char *name = text_printable(answer->mention->name);
        fprintf(out, "%s+0x%" PRIx64 "  [no single function has this name%s]\n", name,
                answer->mention->number, answer->mention->size ? " and size" : "");
        return;
    }
    const char *doubt = answer->verdict == RETURN_FOLLOWS_NO_CALL ? "  [follows no call]" : "";
    int width = fprintf(out, "0x%" PRIx64, answer->address);
    if (answer->depth == 0)
        fprintf(out, "%s\n",
                answer->spot.image ? "  [no symbol covers this code]" : "  [outside the code]");
    for (uint32_t i = 0; i < answer->depth; i++) {
        fprintf(out, "%*s", i > 0 ? width : 0, "");
        print_frame(out, &answer->frames[i], i + 1 < answer->depth ? " (inlined)" : doubt);
    }
}

static void warn_once(Backtrace *trace, const Answer *answer)
{
    const Spot *spot = &answer->spot;
    if (answer->has_address && !spot->image && !trace->hinted) {
        g_autofree char *hint = symbolizer_offset_hint(trace->symbolizer);
        trace->warn("0x%" PRIx64 " is outside every file: %s", answer->address, hint);
        trace->hinted = true;
    }
    if (spot->rival && !trace->warned_of_rival) {
        trace->warn("both %s and %s have code at 0x%" PRIx64 "; the first is used. Put the "
                    "right file first, or give each its @OFFSET",
                    image_path(spot->image), image_path(spot->rival), answer->address);
        trace->warned_of_rival = true;
    }
}

static void check_return(Backtrace *trace, Answer *answer)
{
    const Mention *mention = answer->mention;
    answer->verdict = RETURN_UNCHECKED;
    if (!trace->return_addresses || mention->is_pc || !answer->spot.image)
        return;
    answer->verdict = return_check(answer->spot.image, answer->spot.file_address + 1);
    // A register may point at any code, so it says nothing about the build.
    if (answer->verdict == RETURN_UNCHECKED || mention->is_stray)
        return;
    trace->returns_checked++;
    if (answer->verdict == RETURN_FOLLOWS_NO_CALL && trace->returns_false++ == 0) {
        trace->first_false = answer->address;
        trace->first_false_image = answer->spot.image;
    }
}

// A true backtrace has a few such addresses too, where a trap came or a thread began.
static void warn_of_false_returns(Backtrace *trace, bool at_end)
{
    bool most = trace->returns_false * 2 > trace->returns_checked;
    if (trace->warned_of_build || trace->returns_false == 0 ||
        !(at_end || (most && trace->returns_false >= ENOUGH_FALSE_RETURNS)))
        return;
    trace->warned_of_build = true;
    fflush(trace->out);
    trace->warn("no call precedes 0x%" PRIx64 " in %s (%zu of %zu return addresses): %sthe "
                "backtrace is %sfrom another build or has another offset, and the names are wrong",
                trace->first_false, image_path(trace->first_false_image), trace->returns_false,
                trace->returns_checked, most ? "" : "unless a trap came or a thread began there, ",
                most ? "probably " : "");
}

static void locate(const Backtrace *trace, const Mention *mention, Answer *answer)
{
    const Symbolizer *symbolizer = trace->symbolizer;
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
    bool is_return = trace->return_addresses && !mention->is_pc;
    answer->spot = answer->has_address
                       ? symbolizer_locate(symbolizer, only, answer->address, is_return)
                       : (Spot){0};
}

void backtrace_print(Backtrace *trace, const GArray *mentions)
{
    Answer answer = {0};
    g_autofree Spot *spots = g_new(Spot, mentions->len);
    for (unsigned i = 0; i < mentions->len; i++) {
        locate(trace, &g_array_index(mentions, Mention, i), &answer);
        spots[i] = answer.spot;
    }
    symbolizer_prepare(trace->symbolizer, spots, mentions->len);

    for (unsigned i = 0; i < mentions->len; i++) {
        uint64_t previous = answer.address;
        locate(trace, &g_array_index(mentions, Mention, i), &answer);
        bool says_nothing_new = answer.mention->restates && spots[i - 1].image &&
                                (!answer.has_address || answer.address == previous);
        if (says_nothing_new || (!answer.spot.image && !answer.mention->surely_code))
            continue;
        answer.depth = symbolizer_name(&answer.spot, answer.frames);
        check_return(trace, &answer);
        (trace->json ? print_json : print_text)(trace->out, &answer);
        warn_once(trace, &answer);
        trace->answers++;
    }
    warn_of_false_returns(trace, false);
}

static bool is_code(const void *symbolizer, uint64_t address)
{
    // A return address may lie just past the last instruction.
    return symbolizer_locate(symbolizer, NULL, address, false).image ||
           symbolizer_locate(symbolizer, NULL, address, true).image;
}

void backtrace_scan(const Backtrace *trace, GArray *mentions, const char *line, size_t length)
{
    mentions_scan(mentions, line, length, &(CodeTest){trace->symbolizer, is_code});
}

void backtrace_finish(Backtrace *trace)
{
    warn_of_false_returns(trace, true);
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    symbolizer_add_warnings(trace->symbolizer, warnings);
    for (unsigned i = 0; i < warnings->len; i++)
        trace->warn("%s", (const char *)warnings->pdata[i]);
}
