// A function starts where a table says so, at the entry point, and wherever a call leads. Between
// two such starts may lie more functions, which are only reached through pointers or tail calls.
// A block begins one if the function before it has no way to get there.
#include "object/function_bounds.h"

#include "arch/isa_tools.h"
#include "base/compare.h"
#include "object/cfi_entry.h"
#include "object/code_sweep.h"

// A function never returns if one in so many of its calls is the last thing before a known start.
#define CALLS_PER_FINAL_CALL 10
// Each round finds the jumps that lead into what the last one showed to be inside a function.
#define BINDING_ROUNDS 3

static void add_function(GArray *functions, uint64_t start, uint64_t end)
{
    Symbol symbol = {start, end, start, end, start};
    g_array_append_val(functions, symbol);
}

static void publish(GArray *functions, SymbolTable *table)
{
    *table = (SymbolTable){.count = functions->len};
    table->symbols = (Symbol *)g_array_free(functions, false);
}

static void read_cfi(ObjectFile *file, const char *name, GArray *functions)
{
    CfiSection section = {.is_eh_frame = g_str_equal(name, ".eh_frame"),
                          .word_bytes = file->code.word_bytes};
    section.bytes = file->format->section(file, name, &section.address, &section.size);
    if (!section.bytes)
        return;
    for (Cursor in = cursor_over(section.bytes, section.size); cursor_left(&in) > 0;) {
        CfiEntry entry;
        // Linkers move the entries of discarded functions to address 0.
        if (!cfi_entry_read(&section, &in, &entry) || entry.start == 0)
            continue;
        uint64_t start = elf_machine_code_address(file->code.machine, entry.start);
        uint64_t size = entry.end - entry.start;
        const CodeRange *range = code_map_find(&file->code, start);
        if (range && size <= range->address + range->size - start)
            add_function(functions, start, start + size);
    }
}

void function_bounds_from_tables(ObjectFile *file, SymbolTable *listed)
{
    static const char *const sections[] = {".eh_frame", ".debug_frame", ".zdebug_frame"};
    GArray *functions = g_array_new(false, false, sizeof(Symbol));
    for (size_t i = 0; file->format->section && i < G_N_ELEMENTS(sections); i++)
        read_cfi(file, sections[i], functions);
    g_array_sort(functions, compare_leading_u64);
    Symbol *all = (Symbol *)functions->data;
    guint kept = 0;
    for (guint i = 0; i < functions->len; i++) {
        if (kept == 0 || all[i].start >= all[kept - 1].end)
            all[kept++] = all[i];
    }
    publish(g_array_set_size(functions, kept), listed);
}

// How a block is tied to the others.
typedef struct {
    guint stretch;  // counts the known starts and ends up to here
    int span_delta; // the jumps that begin to span blocks here, less those that have ended
    bool is_inner;  // it belongs with the block before it
    bool from_afar; // a jump from another stretch leads to its start
} Ties;

typedef struct {
    const SweptBlock *blocks;
    Ties *ties;
    guint count;
    bool calls_push;
} Survey;

typedef struct {
    guint calls;
    guint final_calls;
} CalleeUse;

// Gives the CalleeUse of each callee's address.
static GHashTable *count_calls(const Survey *survey)
{
    GHashTable *uses = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
    for (guint i = 0; i + 1 < survey->count; i++) {
        const SweptBlock *block = &survey->blocks[i];
        if (!block->callee)
            continue;
        CalleeUse *use = g_hash_table_lookup(uses, &block->callee);
        if (!use) {
            use = g_new0(CalleeUse, 1);
            g_hash_table_insert(uses, (void *)&block->callee, use);
        }
        use->calls++;
        use->final_calls += block[1].is_start;
    }
    return uses;
}

static bool is_returned_to(const SweptBlock *block, GHashTable *uses)
{
    const CalleeUse *use = g_hash_table_lookup(uses, &block[-1].callee);
    bool may_return = !use || use->final_calls * CALLS_PER_FINAL_CALL < use->calls;
    return block[-1].exit == EXIT_CALL && may_return;
}

// Whether it uses a frame that it did not make. A call overwrites a link register, so that has
// been saved.
static bool needs_frame(const Survey *survey, const SweptBlock *block)
{
    return block->first_use == FRAME_RELEASED ||
           (block->first_use == FRAME_UNTOUCHED && block->exit == EXIT_CALL && !survey->calls_push);
}

// The first block that ends above the address; the count if there is none.
static guint block_index(const Survey *survey, uint64_t address)
{
    guint low = 0;
    for (guint high = survey->count; low < high;) {
        guint middle = low + (high - low) / 2;
        if (survey->blocks[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

// A jump that can be no tail call stays in its function, so all that it spans is in there too.
static void bind_by_jumps(const Survey *survey, const GArray *jumps)
{
    Ties *ties = survey->ties;
    for (guint i = 0; i < jumps->len; i++) {
        const SweptJump *jump = &g_array_index(jumps, SweptJump, i);
        guint from = block_index(survey, jump->from);
        guint to = block_index(survey, jump->to);
        if (to == survey->count || from == to)
            continue;
        if (ties[from].stretch != ties[to].stretch) {
            ties[to].from_afar |= jump->to == survey->blocks[to].start;
        } else if (jump->conditional || jump->to > survey->blocks[to].start || ties[to].is_inner) {
            ties[MIN(from, to)].span_delta++;
            ties[MAX(from, to)].span_delta--;
        }
    }
    int spanning = 0;
    for (guint i = 0; i < survey->count; i++) {
        ties[i].is_inner |= spanning > 0;
        spanning += ties[i].span_delta;
        ties[i].span_delta = 0;
    }
}

static void find_ties(const Survey *survey, const GArray *jumps)
{
    g_autoptr(GHashTable) uses = count_calls(survey);
    for (guint i = 1; i < survey->count; i++) {
        const SweptBlock *block = &survey->blocks[i];
        bool is_known = block->is_start || block->is_fresh;
        survey->ties[i].stretch = survey->ties[i - 1].stretch + is_known;
        survey->ties[i].is_inner =
            !is_known && (is_returned_to(block, uses) || needs_frame(survey, block));
    }
    for (unsigned round = 0; round < BINDING_ROUNDS; round++)
        bind_by_jumps(survey, jumps);
}

// The function that the blocks so far have led up to.
typedef struct {
    bool is_known; // its start is
    bool has_frame;
    bool switches;          // it may reach any block, through a table
    bool switches_unframed; // and such a block need not show it, by releasing a frame
} Current;

typedef enum {
    BLOCK_CONTINUES,
    BLOCK_BEGINS,
    BLOCK_IN_DOUBT,
} BlockRole;

static BlockRole role_of(const SweptBlock *block, const Ties *ties, const Current *current)
{
    if (ties->is_inner)
        return BLOCK_CONTINUES;
    if (block->is_start || block->may_be_called || ties->from_afar)
        return BLOCK_BEGINS;
    if (block->follows_junk)
        return BLOCK_IN_DOUBT;
    if (block->is_fresh || !current->switches || block->first_use == FRAME_OPENED)
        return BLOCK_BEGINS;
    // A case of a switch could not return without releasing the frame.
    return !current->switches_unframed && block->exit == EXIT_RETURN ? BLOCK_BEGINS
                                                                     : BLOCK_IN_DOUBT;
}

static void join_blocks(const Survey *survey, GArray *functions)
{
    Current current = {0};
    for (guint i = 0; i < survey->count; i++) {
        const SweptBlock *block = &survey->blocks[i];
        BlockRole role = role_of(block, &survey->ties[i], &current);
        if (role == BLOCK_BEGINS) {
            current = (Current){.is_known = true};
            add_function(functions, block->start, block->end);
        } else if (role == BLOCK_IN_DOUBT) {
            current.is_known = false;
            current.has_frame = false; // It may begin a function, which would have none yet.
        } else if (current.is_known) {
            Symbol *function = &g_array_index(functions, Symbol, functions->len - 1);
            function->end = function->function_end = block->end;
        }
        current.has_frame |= block->opens_frame;
        current.switches |= block->may_switch;
        current.switches_unframed |= block->may_switch && !current.has_frame;
    }
}

static void add_known(const SymbolTable *table, GArray *starts, GArray *ends)
{
    for (size_t i = 0; i < table->count; i++) {
        g_array_append_val(starts, table->symbols[i].function_start);
        g_array_append_val(ends, table->symbols[i].function_end);
    }
}

void function_bounds_from_code(ObjectFile *file, const SymbolTable *listed, SymbolTable *found)
{
    const CodeMap *code = &file->code;
    Isa isa = elf_machine_isa(code->machine, code->word_bytes);
    *found = (SymbolTable){0};
    if (isa == ISA_COUNT || !code->ranges[0].bytes)
        return;
    g_autoptr(GArray) starts = g_array_new(false, false, sizeof(uint64_t));
    g_autoptr(GArray) ends = g_array_new(false, false, sizeof(uint64_t));
    add_known(&file->symbols, starts, ends);
    add_known(listed, starts, ends);
    // A library's entry point is 0.
    if (file->entry != 0)
        g_array_append_val(starts, file->entry);
    if (isa_tools(isa)->elf->add_listed_starts)
        isa_tools(isa)->elf->add_listed_starts(file, starts);

    g_auto(CodeSweep) sweep = code_sweep(code, starts, ends);
    g_autofree Ties *ties = g_new0(Ties, sweep.blocks->len + 1);
    Survey survey = {(const SweptBlock *)sweep.blocks->data, ties, sweep.blocks->len,
                     isa_info(isa)->calls_push};
    find_ties(&survey, sweep.jumps);
    GArray *functions = g_array_new(false, false, sizeof(Symbol));
    join_blocks(&survey, functions);
    publish(functions, found);
}
