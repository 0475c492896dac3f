// A label lies inside the function before it if its name says so, or if the code does: it is never
// called, the function runs into it or branches to it, and no other function jumps there.
#include "object/assembly_labels.h"

#include <elf.h>

#include "arch/isa_tools.h"
#include "object/clones.h"
#include "object/flow.h"

// A label that reaches further than this stands before padding or an included file.
#define MAX_READ_BYTES (64U << 10)

typedef struct {
    const RawSymbol *symbol; // the first at its address
    guint alias_count;       // with that one
    uint64_t end;            // of its bytes, which is the next symbol or the end of the section
    uint64_t last_stop;      // just past its last jump or return; 0 if it has none

    bool private_label; // every symbol here is local, and has no type
    bool named_inner;   // its name puts it in the function before it
    bool called;        // directly, by any of the code that has labels
    bool jumped_to;     // by any kind of direct jump
    bool branched_to;   // by a conditional jump from an earlier address
    bool reentered;     // a jump lands after last_stop
    bool entry;         // known to begin a function
    bool inner;         // the result
} AssemblyLabel;

typedef struct {
    guint from;    // the AssemblyLabel that holds the jump
    uint64_t next; // the address after it
    uint64_t target;
    bool is_call;
    bool conditional;
} Jump;

typedef struct {
    const CodeMap *code;
    AssemblyLabel *labels;
    guint count;
    GArray *mappings; // of RawSymbol
    GArray *jumps;
} Listing;

char symbol_mapping_kind(const char *name)
{
    // `objcopy --prefix-symbols` renames these too, as in Linux's __kvm_nvhe_$x.
    const char *mark = strchr(name, '$');
    if (!mark || (mark != name && mark[-1] != '_') || mark[1] == '\0' || !strchr("adtx", mark[1]))
        return '\0';
    if (mark[2] == '\0' || mark[2] == '.' || g_str_has_prefix(mark + 2, "rv"))
        return mark[1];
    return '\0';
}

bool label_is_dotted(const char *name)
{
    return strchr(name, '.') != NULL;
}

static bool has_last_word(const char *name, const char *word)
{
    size_t length = strlen(name);
    size_t word_length = strlen(word);
    if (length <= word_length)
        return false;
    const char *last = name + length - word_length;
    bool starts_word =
        !g_ascii_isalnum(last[-1]) || (g_ascii_isupper(*last) && !g_ascii_isupper(last[-1]));
    return starts_word && g_ascii_strcasecmp(last, word) == 0;
}

bool label_marks_end(const char *name)
{
    g_autofree char *bare = g_strdelimit(g_strdup(name), "_", ' ');
    g_strstrip(bare);
    if (g_ascii_strncasecmp(bare, "end ", 4) == 0 || g_ascii_strncasecmp(bare, "endof", 5) == 0 ||
        g_str_has_prefix(name, "__stop_"))
        return true;
    bool of_section = bare[0] == 'e' &&
                      (g_str_has_suffix(bare, "text") || g_str_has_suffix(bare, "data")) &&
                      !strchr(bare, ' ');
    return of_section || g_str_equal(bare, "end") || has_last_word(bare, "end") ||
           has_last_word(bare, "limit");
}

bool label_marks_section(const char *name)
{
    if (name[0] != '_' || g_str_has_suffix(name, "context"))
        return false;
    return g_str_has_prefix(name, "__start_") || g_str_has_suffix(name, "text") ||
           g_str_has_suffix(name, "data") || strstr(name, "text_start") ||
           strstr(name, "data_start") || g_str_has_prefix(name, "_binary_");
}

static bool is_label(const RawSymbol *symbol)
{
    return symbol->size == 0 && symbol->type != STT_OBJECT;
}

// A text map tells no types, so there a local symbol may be an assembler's label.
static bool may_be_local_label(const Listing *listing, const RawSymbol *symbol)
{
    if (!is_label(symbol) || symbol->name[clone_base_length(symbol->name)] == '.')
        return false;
    return symbol->type == STT_NOTYPE || (!listing->code->machine && symbol->binding == STB_LOCAL);
}

static void list_labels(Listing *listing, const GArray *symbols)
{
    uint64_t sized_end = 0;
    const RawSymbol *all = (const RawSymbol *)symbols->data;
    for (guint i = 0, next = 0; i < symbols->len; i = next) {
        AssemblyLabel label = {.symbol = &all[i], .private_label = all[i].address >= sized_end};
        for (; next < symbols->len && all[next].address == all[i].address; next++) {
            label.private_label &=
                may_be_local_label(listing, &all[next]) && all[next].binding == STB_LOCAL;
        }
        label.alias_count = next - i;
        const CodeRange *range = code_map_find(listing->code, all[i].address);
        label.end = range->address + range->size;
        if (next < symbols->len)
            label.end = MIN(label.end, all[next].address);
        if (all[i].address < sized_end && all[i].size == 0)
            continue;
        if (all[i].type != STT_OBJECT)
            sized_end = MAX(sized_end, all[i].address + all[i].size);
        listing->labels[listing->count++] = label;
    }
}

// Whether the label before this one reaches up to it, and so could take it in.
static bool follows_label(const Listing *listing, guint index)
{
    const AssemblyLabel *label = &listing->labels[index];
    return index > 0 && (is_label(label[-1].symbol) || label[-1].named_inner) &&
           label[-1].end == label->symbol->address &&
           code_map_find(listing->code, label->symbol->address)->address < label->symbol->address;
}

static bool is_named_after(const char *name, const AssemblyLabel *parent)
{
    for (guint i = 0; i < parent->alias_count; i++) {
        const char *prefix = parent->symbol[i].name;
        if (g_str_has_prefix(name, prefix) && name[strlen(prefix)] == '.')
            return true;
    }
    return false;
}

// NASM and FASM write .loop as PARENT.loop, where PARENT is the last label without a dot. NASM
// writes a macro's labels as ..@3.loop, and gives a label the type of data if a table follows it.
static bool is_named_inner(const Listing *listing, guint index, const RawSymbol *symbol,
                           const AssemblyLabel *parent)
{
    if (!may_be_local_label(listing, symbol) && symbol->type != STT_OBJECT)
        return false;
    // Where there is code to read, that decides what a label such as .loop is.
    const char *prefix = listing->code->machine ? "..@" : ".";
    return is_named_after(symbol->name, parent) ||
           (g_str_has_prefix(symbol->name, prefix) && follows_label(listing, index));
}

static void judge_names(Listing *listing)
{
    const AssemblyLabel *parent = NULL;
    for (guint i = 0; i < listing->count; i++) {
        AssemblyLabel *label = &listing->labels[i];
        label->named_inner = parent && parent->symbol->type != STT_OBJECT;
        for (guint j = 0; j < label->alias_count && label->named_inner; j++)
            label->named_inner = is_named_inner(listing, i, &label->symbol[j], parent);
        if (!label->named_inner)
            parent = label;
    }
}

// The encoding at an address, or ISA_COUNT for data. `next` is the first mapping symbol that was
// above the previous address, which must not have been higher.
static Isa encoding_at(const Listing *listing, uint64_t address, guint *next)
{
    const RawSymbol *mappings = (const RawSymbol *)listing->mappings->data;
    while (*next < listing->mappings->len && mappings[*next].address <= address)
        ++*next;
    int kind = *next > 0 ? symbol_mapping_kind(mappings[*next - 1].name) : 0;
    const ElfMachine *machine = elf_machine_find(listing->code->machine);
    if (!machine || (machine->has_mapping_symbols && kind == 'd'))
        return ISA_COUNT;
    Isa usual = elf_machine_isa(machine->number, listing->code->word_bytes);
    return isa_tools(usual)->mapping_symbol ? isa_of_mapping_symbol(kind) : usual;
}

static void read_code(Listing *listing, guint index, guint *next_mapping)
{
    AssemblyLabel *label = &listing->labels[index];
    const CodeRange *range = code_map_find(listing->code, label->symbol->address);
    if (!range->bytes || label->end - label->symbol->address > MAX_READ_BYTES) {
        label->last_stop = label->end;
        return;
    }
    for (uint64_t at = label->symbol->address; at < label->end;) {
        Isa isa = encoding_at(listing, at, next_mapping);
        const uint8_t *bytes = range->bytes + (at - range->address);
        Instruction instruction;
        if (isa == ISA_COUNT || !isa_decode(isa, bytes, label->end - at, at, &instruction) ||
            instruction.length > label->end - at) {
            at += isa == ISA_COUNT ? 1 : isa_info(isa)->alignment;
            label->last_stop = at;
            continue;
        }
        uint64_t target = instruction.target;
        const IsaTools *tools = isa_tools(isa);
        if (instruction.has_target ||
            (tools->far_target && instruction.length == 4 && at - label->symbol->address >= 4 &&
             tools->far_target(bytes - 4, at - 4, &target))) {
            Jump jump = {index, at + instruction.length, target, instruction.flow == FLOW_CALL,
                         instruction.conditional};
            g_array_append_val(listing->jumps, jump);
        }
        at += instruction.length;
        if (!instruction_goes_on(&instruction))
            label->last_stop = at;
    }
}

static int compare_to_label(const void *key, const void *element)
{
    uint64_t address = *(const uint64_t *)key;
    const AssemblyLabel *label = element;
    return address < label->symbol->address ? -1 : address >= label->end;
}

static AssemblyLabel *label_holding(const Listing *listing, uint64_t address)
{
    return bsearch(&address, listing->labels, listing->count, sizeof(AssemblyLabel),
                   compare_to_label);
}

// The label that a jump, and not a call, goes straight to; or NULL.
static AssemblyLabel *jump_label(const Listing *listing, const Jump *jump)
{
    AssemblyLabel *label = jump->is_call ? NULL : label_holding(listing, jump->target);
    return label && label->symbol->address == jump->target ? label : NULL;
}

static void note_targets(const Listing *listing)
{
    for (guint i = 0; i < listing->jumps->len; i++) {
        const Jump *jump = &g_array_index(listing->jumps, Jump, i);
        AssemblyLabel *label = label_holding(listing, jump->target);
        if (!label)
            continue;
        label->reentered |= !jump->is_call && jump->target >= label->last_stop;
        if (jump->target != label->symbol->address)
            continue;
        // A call to a local label at the next instruction only asks for its own address.
        bool asks_address = label->named_inner && jump->target == jump->next;
        label->called |= jump->is_call && !asks_address;
        label->jumped_to |= !jump->is_call;
        label->branched_to |= !jump->is_call && jump->conditional && jump->next <= jump->target;
    }
}

// The padding after a return is not reached, so it runs into nothing.
static bool is_run_into(const AssemblyLabel *label)
{
    const AssemblyLabel *before = label - 1;
    if (!is_label(before->symbol))
        return false;
    return before->last_stop == 0 || (before->reentered && before->last_stop < before->end);
}

// A label that another function jumps to is shared, and so a function of its own. Returns whether
// there was a new one.
static bool find_shared_labels(const Listing *listing)
{
    g_autofree guint *entries_so_far = g_new(guint, listing->count);
    for (guint i = 0, count = 0; i < listing->count; i++)
        entries_so_far[i] = count += listing->labels[i].entry;
    bool found = false;
    for (guint i = 0; i < listing->jumps->len; i++) {
        const Jump *jump = &g_array_index(listing->jumps, Jump, i);
        AssemblyLabel *target = jump_label(listing, jump);
        if (!target || target->entry || target->named_inner ||
            entries_so_far[target - listing->labels] == entries_so_far[jump->from])
            continue;
        found = target->entry = true;
    }
    return found;
}

static void judge_flow(const Listing *listing)
{
    for (guint i = 0; i < listing->count; i++) {
        AssemblyLabel *label = &listing->labels[i];
        label->entry = !label->named_inner &&
                       (!label->private_label || label->called || !follows_label(listing, i) ||
                        !(label->jumped_to || is_run_into(label)));
    }
    while (find_shared_labels(listing))
        continue;

    // A jump within a function ties to it every label that it passes over.
    g_autofree int *ties = g_new0(int, listing->count + 1);
    for (guint i = 0; i < listing->jumps->len; i++) {
        const Jump *jump = &g_array_index(listing->jumps, Jump, i);
        const AssemblyLabel *target = jump_label(listing, jump);
        // Any other jump may be a tail call.
        if (!target || target->entry || target->named_inner ||
            !(target->branched_to || is_run_into(target)))
            continue;
        guint to = target - listing->labels;
        ties[MIN(jump->from + 1, to)]++;
        ties[MAX(jump->from, to) + 1]--;
    }
    int open_ties = 0;
    for (guint i = 0; i < listing->count; i++) {
        open_ties += ties[i];
        listing->labels[i].inner = listing->labels[i].named_inner || open_ties > 0;
    }
}

static GArray *take_mappings(GArray *symbols)
{
    GArray *mappings = g_array_new(false, false, sizeof(RawSymbol));
    RawSymbol *all = (RawSymbol *)symbols->data;
    guint kept = 0;
    for (guint i = 0; i < symbols->len; i++) {
        if (symbol_mapping_kind(all[i].name))
            g_array_append_val(mappings, all[i]);
        else
            all[kept++] = all[i];
    }
    g_array_set_size(symbols, kept);
    return mappings;
}

static void apply(const Listing *listing, GArray *symbols, GHashTable *origins)
{
    RawSymbol *all = (RawSymbol *)symbols->data;
    guint kept = 0;
    uint64_t function = 0;
    for (guint i = 0; i < listing->count; i++) {
        const AssemblyLabel *label = &listing->labels[i];
        if (label->inner && !label->called && follows_label(listing, i))
            continue;
        if (label->inner)
            g_hash_table_insert(origins, g_memdup2(&label->symbol->address, sizeof function),
                                g_memdup2(&function, sizeof function));
        else
            function = label->symbol->address;
        memmove(all + kept, label->symbol, label->alias_count * sizeof *all);
        kept += label->alias_count;
    }
    g_array_set_size(symbols, kept);
}

void assembly_labels_drop_inner(GArray *symbols, const CodeMap *code, GHashTable *origins)
{
    g_autoptr(GArray) mappings = take_mappings(symbols);
    if (symbols->len == 0)
        return;
    g_autoptr(GArray) jumps = g_array_new(false, false, sizeof(Jump));
    g_autofree AssemblyLabel *labels = g_new(AssemblyLabel, symbols->len);
    Listing listing = {code, labels, 0, mappings, jumps};
    list_labels(&listing, symbols);
    judge_names(&listing);
    guint next_mapping = 0;
    for (guint i = 0; i < listing.count; i++) {
        if (is_label(labels[i].symbol))
            read_code(&listing, i, &next_mapping);
    }
    note_targets(&listing);
    judge_flow(&listing);
    apply(&listing, symbols, origins);
}
