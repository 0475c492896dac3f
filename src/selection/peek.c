#include "selection/peek.h"

static void peek_clear(gpointer data)
{
    Peek *peek = data;
    g_array_unref(peek->callers);
    g_array_unref(peek->callees);
}

static void add_peek(GArray *peeks, const BreakdownRow *row)
{
    Peek peek = {
        .row = *row,
        .callers = g_array_new(false, false, sizeof(PeekNeighbour)),
        .callees = g_array_new(false, false, sizeof(PeekNeighbour)),
    };
    g_array_append_val(peeks, peek);
}

static void find_functions(const GArray *functions, const char *text, GArray *peeks)
{
    for (guint i = 0; i < functions->len; i++) {
        const BreakdownRow *row = &g_array_index(functions, BreakdownRow, i);
        if (function_is_called(row->function, text))
            add_peek(peeks, row);
    }
    if (peeks->len > 0)
        return;
    g_autoptr(Pattern) pattern = pattern_new((const char *const[]){text, NULL}, NULL);
    for (guint i = 0; i < functions->len; i++) {
        const BreakdownRow *row = &g_array_index(functions, BreakdownRow, i);
        if (strstr(row->function->name, text) || pattern_matches(pattern, row->function))
            add_peek(peeks, row);
    }
}

static void add_neighbour(GArray *neighbours, uint32_t function, uint64_t weight)
{
    PeekNeighbour neighbour = {function, weight};
    g_array_append_val(neighbours, neighbour);
}

GArray *peek_new(const Selection *selection, const char *text, BreakdownOrder order)
{
    GArray *peeks = g_array_new(false, false, sizeof(Peek));
    g_array_set_clear_func(peeks, peek_clear);
    g_autoptr(GArray) functions = breakdown_new(selection, BREAKDOWN_FUNCTION, order);
    find_functions(functions, text, peeks);

    g_autofree Peek **peek_of = g_new0(Peek *, selection->function_count);
    for (guint i = 0; i < peeks->len; i++) {
        Peek *peek = &g_array_index(peeks, Peek, i);
        peek_of[peek->row.frame->function] = peek;
    }
    g_autoptr(GArray) calls = breakdown_new(selection, BREAKDOWN_CALL, BREAKDOWN_BY_TOTAL);
    for (guint i = 0; i < calls->len; i++) {
        const BreakdownRow *call = &g_array_index(calls, BreakdownRow, i);
        uint32_t callee = call->frame->function;
        uint32_t caller = selection->frames[call->frame->caller].function;
        if (peek_of[callee])
            add_neighbour(peek_of[callee]->callers, caller, call->total);
        if (peek_of[caller])
            add_neighbour(peek_of[caller]->callees, callee, call->total);
    }
    return peeks;
}
