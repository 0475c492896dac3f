// `qprof top` without a terminal: a report at each interval.
#include <stdio.h>

#include "base/clock.h"
#include "cmd/common/command.h"
#include "cmd/common/view_options.h"
#include "cmd/top/top.h"
#include "recording/output.h"

#define CHECK_NS (20 * NS_PER_MS)

static void wait_until(const Top *top, int64_t due_ns)
{
    // The last table takes in the rest, rather than leave a sliver for one more.
    bool last = due_ns > top->end_ns - top->interval_ns / 2;
    while (!top->ended && (last || clock_now_ns() < due_ns))
        clock_sleep_until(clock_now_ns() + CHECK_NS);
}

// False once nobody reads.
static bool print_table(const Top *top, const Profile *profile, bool first)
{
    g_autoptr(Selection) selection = selection_new(profile, &top->filter);
    g_autoptr(GString) text = g_string_new(first || top->json ? "" : "\n");
    (top->json ? report_json : report_text)(selection, &top->report, text, NULL);
    return fwrite(text->str, 1, text->len, stdout) == text->len && fflush(stdout) == 0;
}

bool top_plain_run(Top *top, GError **error)
{
    g_auto(LiveSpan) span = {0};
    int64_t due_ns = clock_now_ns();
    bool had_samples = false;
    for (bool first = true, last = false; !last; first = false) {
        due_ns = MAX(due_ns + top->interval_ns, clock_now_ns());
        wait_until(top, due_ns);
        last = top->ended != NULL;
        if (!live_take(top->live, top->consume, &span, error))
            return false;
        filter_note_matches(&top->filter, span.profile);
        if (!had_samples)
            view_warn_of_missing_stacks(&top->filter, span.profile);
        had_samples |= span.profile->sample_count > 0;
        last |= !print_table(top, span.profile, first);
    }
    if (!top->output)
        return true;
    if (!output_save(top->output, span.pieces, error))
        return false;
    command_note("wrote %s", top->output);
    return true;
}
