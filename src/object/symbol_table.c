#include "object/symbol_table.h"

#include "object/assembly_labels.h"
#include "object/clones.h"

static bool is_function(const RawSymbol *symbol)
{
    return symbol->type == STT_FUNC || symbol->type == STT_GNU_IFUNC;
}

// Data in a code section stays a candidate: it names nothing, but it ends the label before it.
static bool is_candidate(const RawSymbol *symbol, const CodeMap *code)
{
    return (is_function(symbol) || symbol->type == STT_NOTYPE || symbol->type == STT_OBJECT) &&
           symbol->name[0] != '\0' && !g_str_has_prefix(symbol->name, ".L") &&
           code_map_find(code, symbol->address);
}

// Whether it is a label that belongs to the object before it, or to a whole section.
static bool is_boundary(const RawSymbol *symbol)
{
    return symbol->size == 0 &&
           (label_marks_end(symbol->name) || label_marks_section(symbol->name) ||
            (symbol->type == STT_NOTYPE && label_is_dotted(symbol->name)));
}

// Among aliases the highest wins.
static unsigned alias_rank(const RawSymbol *symbol)
{
    unsigned rank = symbol->type != STT_OBJECT;
    rank = rank * 2 + (symbol->size > 0);
    rank = rank * 2 + !is_boundary(symbol);
    rank = rank * 2 + is_function(symbol);
    rank = rank * 2 + (symbol->binding != STB_LOCAL);
    rank = rank * 2 + (symbol->binding != STB_WEAK);
    return rank * 2 + (strchr(symbol->name, '.') == NULL);
}

static int compare_candidates(const void *left, const void *right)
{
    const RawSymbol *a = left;
    const RawSymbol *b = right;
    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    int order = (int)alias_rank(b) - (int)alias_rank(a);
    if (order == 0)
        order = (a->size < b->size) - (a->size > b->size);
    // An assembler lists a file's local labels as it meets them, and the last is next to the code.
    if (order == 0 && a->type == STT_NOTYPE && a->binding == STB_LOCAL)
        order = (a->index < b->index) - (a->index > b->index);
    if (order == 0)
        order = (int)strspn(a->name, "_") - (int)strspn(b->name, "_");
    return order != 0 ? order : strcmp(a->name, b->name);
}

static void drop_unfit_candidates(GArray *candidates, const CodeMap *code)
{
    RawSymbol *all = (RawSymbol *)candidates->data;
    unsigned kept = 0;
    for (unsigned i = 0; i < candidates->len; i++) {
        if (is_candidate(&all[i], code))
            all[kept++] = all[i];
    }
    g_array_set_size(candidates, kept);
}

// Leaves the best candidate at each address, and lists those that share one.
static void take_aliases(SymbolTable *table, GArray *candidates)
{
    GArray *aliases = g_array_new(false, false, sizeof(SymbolAlias));
    RawSymbol *all = (RawSymbol *)candidates->data;
    unsigned kept = 0;
    for (unsigned i = 0; i < candidates->len; i++) {
        if (kept == 0 || all[kept - 1].address != all[i].address) {
            all[kept++] = all[i];
        } else if (all[i].type != STT_OBJECT && !is_boundary(&all[i])) {
            SymbolAlias alias = {all[i].address, all[i].name};
            g_array_append_val(aliases, alias);
        }
    }
    g_array_set_size(candidates, kept);
    table->alias_count = aliases->len;
    table->aliases = (SymbolAlias *)g_array_free(aliases, false);
}

typedef struct {
    GArray *pieces;
    GArray *open; // Symbols that have begun, innermost last
    uint64_t position;
} Sweep;

// Gives the bytes up to `limit` to the innermost function that holds them.
static void sweep_to(Sweep *sweep, uint64_t limit)
{
    while (sweep->open->len > 0) {
        Symbol piece = g_array_index(sweep->open, Symbol, sweep->open->len - 1);
        piece.start = sweep->position;
        piece.end = MIN(piece.function_end, limit);
        if (piece.start < piece.end) {
            g_array_append_val(sweep->pieces, piece);
            sweep->position = piece.end;
        }
        if (piece.function_end > limit)
            break;
        g_array_set_size(sweep->open, sweep->open->len - 1);
    }
    sweep->position = limit;
}

// A clone takes its original's name as well, which may be that of an alias.
static void merge_clones(SymbolTable *table, GHashTable *origins)
{
    for (size_t i = 0; i < table->count; i++) {
        Symbol *symbol = &table->symbols[i];
        symbol->origin = symbol->function_start;
        if (!label_is_dotted(symbol->name))
            continue;
        const uint64_t *origin = g_hash_table_lookup(origins, &symbol->function_start);
        const Symbol *original = origin ? symbol_table_find(table, *origin) : NULL;
        if (original) {
            symbol->origin = original->function_start;
            symbol->name = original->name;
        }
    }
}

void symbol_table_build(SymbolTable *table, GArray *candidates, const CodeMap *code)
{
    drop_unfit_candidates(candidates, code);
    g_autoptr(GHashTable) origins = clone_find_origins(candidates);
    g_array_sort(candidates, compare_candidates);
    assembly_labels_drop_inner(candidates, code, origins);
    take_aliases(table, candidates);
    g_autoptr(GArray) open = g_array_new(false, false, sizeof(Symbol));
    Sweep sweep = {.pieces = g_array_new(false, false, sizeof(Symbol)), .open = open};

    for (unsigned i = 0; i < candidates->len; i++) {
        const RawSymbol *candidate = &g_array_index(candidates, RawSymbol, i);
        if (candidate->type == STT_OBJECT)
            continue;

        const CodeRange *range = code_map_find(code, candidate->address);
        uint64_t size = range->address + range->size - candidate->address;
        if (candidate->size > 0) {
            size = MIN(size, candidate->size);
        } else if (i + 1 < candidates->len) {
            size = MIN(size, candidate[1].address - candidate->address);
        }
        sweep_to(&sweep, candidate->address);
        Symbol symbol = {.function_start = candidate->address,
                         .function_end = candidate->address + size,
                         .name = candidate->name};
        g_array_append_val(open, symbol);
    }
    sweep_to(&sweep, UINT64_MAX);
    table->count = sweep.pieces->len;
    table->symbols = (Symbol *)g_array_free(sweep.pieces, false);
    merge_clones(table, origins);
}

void symbol_table_clear(SymbolTable *table)
{
    g_free(table->symbols);
    g_free(table->aliases);
    *table = (SymbolTable){0};
}

const Symbol *symbol_table_find(const SymbolTable *table, uint64_t address)
{
    size_t index = symbol_table_next(table, address);
    if (index == table->count || table->symbols[index].start > address)
        return NULL;
    return &table->symbols[index];
}

const SymbolAlias *symbol_table_aliases(const SymbolTable *table, uint64_t address, size_t *count)
{
    size_t low = 0;
    size_t high = table->alias_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (table->aliases[middle].address < address)
            low = middle + 1;
        else
            high = middle;
    }
    while (high < table->alias_count && table->aliases[high].address == address)
        high++;
    *count = high - low;
    return *count > 0 ? &table->aliases[low] : NULL;
}
