#include "placement/symbol_fit.h"

#include <math.h>

// What it costs an offset that a call lands inside a function, that a symbol lies inside an
// instruction, and that code runs into a symbol, as it does into a label of assembly.
#define STRAY_CALL_COST 3.0
#define SPLIT_INSTRUCTION_COST 3.0
#define RUN_INTO_COST 1.0

#define HITS_PER_MISS 10
#define MAX_LABELS_IN_A_ROW 4
#define MAX_VOTERS 32
#define MAX_VOTES (1U << 20)

struct SymbolFitter {
    const CodeMap *code;
    const SymbolTable *symbols;
    uint64_t *starts;                     // of functions, in the order of their PAGE_OFFSET()
    uint32_t first_start[PAGE_BYTES + 1]; // by PAGE_OFFSET()
    // The chance that an address with each remainder starts a function.
    double start_share[SHAPE_RESIDUES];
};

SymbolFitter *symbol_fitter_new(const CodeMap *code, const SymbolTable *symbols)
{
    SymbolFitter *fitter = g_new0(SymbolFitter, 1);
    fitter->code = code;
    fitter->symbols = symbols;
    fitter->starts = g_new(uint64_t, symbols->count);
    double by_residue[SHAPE_RESIDUES] = {0};
    double bytes = 1;
    for (size_t i = 0; i < symbols->count; i++) {
        const Symbol *symbol = &symbols->symbols[i];
        fitter->first_start[PAGE_OFFSET(symbol->start)]++;
        by_residue[symbol->start % SHAPE_RESIDUES]++;
        bytes += (double)MIN(symbol->end - symbol->start, PAGE_BYTES);
    }
    for (unsigned i = 1; i <= PAGE_BYTES; i++)
        fitter->first_start[i] += fitter->first_start[i - 1];
    for (size_t i = 0; i < symbols->count; i++) {
        uint64_t start = symbols->symbols[i].start;
        fitter->starts[--fitter->first_start[PAGE_OFFSET(start)]] = start;
    }
    for (unsigned i = 0; i < SHAPE_RESIDUES; i++)
        fitter->start_share[i] = MIN(1, (by_residue[i] + 1) * SHAPE_RESIDUES / bytes);
    return fitter;
}

void symbol_fitter_free(SymbolFitter *fitter)
{
    g_free(fitter->starts);
    g_free(fitter);
}

static void weigh_calls(const SymbolFitter *fitter, const PageShape *shape, uint64_t offset,
                        SymbolFit *fit, unsigned *hits)
{
    unsigned misses = 0;
    for (unsigned i = 0; i < shape->calls->len; i++) {
        const ShapeCall *call = &g_array_index(shape->calls, ShapeCall, i);
        uint64_t target = call->target - offset;
        const Symbol *callee = symbol_table_find(fitter->symbols, target);
        if (callee && callee->function_start == target) {
            ++*hits;
            fit->evidence -= log(fitter->start_share[target % SHAPE_RESIDUES]);
        } else if (callee && callee != symbol_table_find(fitter->symbols, call->site - offset)) {
            // Assembly may call a place in its own function, but not in another.
            misses++;
            fit->evidence -= STRAY_CALL_COST;
        }
    }
    fit->contradicts |= misses > shape_is_noisy(shape) && misses * HITS_PER_MISS > *hits;
}

static void weigh_starts(const SymbolFitter *fitter, const PageShape *shape, uint64_t offset,
                         SymbolFit *fit, unsigned call_hits)
{
    const SymbolTable *table = fitter->symbols;
    uint64_t base = shape->page->address - offset;
    unsigned hits = 0;
    unsigned splits = 0;
    unsigned in_a_row = 0;
    for (size_t i = symbol_table_next(table, base); i < table->count; i++) {
        const Symbol *symbol = &table->symbols[i];
        if (symbol->start < base || symbol->start != symbol->function_start)
            continue;
        uint64_t at = symbol->start - base;
        if (at >= PAGE_BYTES)
            break;
        Spot spot = shape->spots[at];
        if (spot == SPOT_ENTRY) {
            hits++;
            in_a_row = 0;
            fit->evidence -= log(shape->entry_share[at % SHAPE_RESIDUES]);
        } else if (spot != SPOT_UNKNOWN) {
            bool split = spot == SPOT_INSIDE && !shape_is_noisy(shape);
            splits += split;
            fit->evidence -= split ? SPLIT_INSTRUCTION_COST : RUN_INTO_COST;
            fit->contradicts |= ++in_a_row > MAX_LABELS_IN_A_ROW && call_hits == 0;
        }
    }
    fit->contradicts |= splits > 1 && splits * HITS_PER_MISS > hits + call_hits;
}

SymbolFit symbol_fitter_weigh(const SymbolFitter *fitter, const PageShape *shape, uint64_t offset)
{
    SymbolFit fit = {0};
    uint64_t base = shape->page->address - offset;
    const CodeRange *range = code_map_next(fitter->code, base);
    fit.in_text = range && (range->address <= base || range->address - base < PAGE_BYTES);
    if (!fit.in_text)
        return fit;
    unsigned call_hits = 0;
    weigh_calls(fitter, shape, offset, &fit, &call_hits);
    weigh_starts(fitter, shape, offset, &fit, call_hits);
    return fit;
}

typedef struct {
    uint8_t *counts; // by a hash of the offset
    unsigned hash_bits;
    uint64_t *leaders;
    uint8_t leader_counts[SYMBOL_FIT_SUGGESTIONS];
    unsigned weakest; // of the leaders
} Poll;

static void vote(Poll *poll, uint64_t offset)
{
    uint64_t hash = offset * UINT64_C(0x9e3779b97f4a7c15);
    hash = (hash ^ hash >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    uint8_t count = ++poll->counts[hash >> (64 - poll->hash_bits)];
    if (count <= poll->leader_counts[poll->weakest])
        return;
    unsigned seat = poll->weakest;
    for (unsigned i = 0; i < SYMBOL_FIT_SUGGESTIONS; i++) {
        if (poll->leader_counts[i] > 0 && poll->leaders[i] == offset)
            seat = i;
    }
    poll->leaders[seat] = offset;
    poll->leader_counts[seat] = count;
    for (unsigned i = 0; i < SYMBOL_FIT_SUGGESTIONS; i++) {
        if (poll->leader_counts[i] < poll->leader_counts[poll->weakest])
            poll->weakest = i;
    }
}

// Addresses that should start functions. Calls are the surer kind.
static unsigned choose_voters(const PageShape *shape, uint64_t voters[MAX_VOTERS])
{
    unsigned count = 0;
    for (; count < MIN(shape->calls->len, MAX_VOTERS); count++)
        voters[count] = g_array_index(shape->calls, ShapeCall, count).target;
    for (unsigned i = 0; i < shape->entries->len && count < MAX_VOTERS; i++)
        voters[count++] = g_array_index(shape->entries, uint64_t, i);
    return count;
}

// Each voter votes for every offset that would put a symbol on it.
unsigned symbol_fitter_suggest(const SymbolFitter *fitter, const PageShape *shape, bool whole_pages,
                               uint64_t offsets[SYMBOL_FIT_SUGGESTIONS])
{
    uint64_t voters[MAX_VOTERS];
    unsigned voter_count = choose_voters(shape, voters);
    size_t votes = fitter->symbols->count * voter_count / (whole_pages ? 256 : 1);
    unsigned hash_bits = g_bit_storage(CLAMP(votes, PAGE_BYTES, MAX_VOTES)) + 2;
    g_autofree uint8_t *counts = g_malloc0((size_t)1 << hash_bits);
    Poll poll = {.counts = counts, .hash_bits = hash_bits, .leaders = offsets};
    for (unsigned i = 0; i < voter_count; i++) {
        unsigned low = whole_pages ? PAGE_OFFSET(voters[i]) : 0;
        unsigned high = whole_pages ? low + 1 : PAGE_BYTES;
        for (uint32_t j = fitter->first_start[low]; j < fitter->first_start[high]; j++)
            vote(&poll, voters[i] - fitter->starts[j]);
    }
    unsigned count = 0;
    for (unsigned i = 0; i < SYMBOL_FIT_SUGGESTIONS; i++) {
        if (poll.leader_counts[i] > 1)
            offsets[count++] = offsets[i];
    }
    return count;
}
