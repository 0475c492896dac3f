// Which bytes are a part's code, and how they are encoded.
#include "annotate/code_part.h"
#include "arch/isa_tools.h"

#define MAX_SPAN_BYTES (1u << 20)
#define LONGEST_CALL 8
#define LIKELY_REACH 1024 // of a branch that stays in its function

// A place in the image, with how it ran.
typedef struct {
    uint64_t address;
    uint64_t offset;
    Isa isa;
    uint32_t size;
} Stretch;

typedef struct {
    CodePart *part;
    const CodePage *page; // the last that was used
} Reader;

static Stretch stretch_of(const CodePart *part, const ProfileLocation *location)
{
    uint64_t place = code_part_place(part, location);
    return (Stretch){place, frame_code_address(&location->frame) - place, location->frame.isa};
}

// The start of the instruction at a location, or after it if it is a return address.
static uint64_t boundary_of(const CodePart *part, const ProfileLocation *location)
{
    return code_part_place(part, location) + ((location->frame.flags & FRAME_RETURN) != 0);
}

static const CodePage *page_through(const CodePart *part, const ProfileLocation *location,
                                    uint64_t running, uint64_t offset)
{
    bool fits = PAGE_START(frame_code_address(&location->frame)) == PAGE_START(running) &&
                stretch_of(part, location).offset == offset;
    return fits ? profile_page(part->profile, location->frame.page) : NULL;
}

// Only a page that a location ties to this image will do: others may share its address.
static const CodePage *find_page(Reader *reader, uint64_t running, uint64_t offset)
{
    const CodePart *part = reader->part;
    if (reader->page && reader->page->address == PAGE_START(running))
        return reader->page;
    const CodePage *page = NULL;
    for (guint i = 0; !page && i < part->locations->len; i++)
        page = page_through(part, part->locations->pdata[i], running, offset);
    for (uint32_t i = 0; !page && part->binary && i < part->profile->location_count; i++) {
        if (part->profile->locations[i].image == part->image)
            page = page_through(part, &part->profile->locations[i], running, offset);
    }
    return reader->page = page;
}

// Copies recorded bytes up to the end of their page, and returns their number.
static size_t read_page(Reader *reader, Stretch at, uint8_t *bytes, size_t size)
{
    uint64_t running = at.address + at.offset;
    const CodePage *page = find_page(reader, running, at.offset);
    if (!page)
        return 0;
    size = MIN(size, PAGE_BYTES - PAGE_OFFSET(running));
    memcpy(bytes, page->bytes + PAGE_OFFSET(running), size);
    return size;
}

static CodeSpan *add_span(Reader *reader, Stretch at, const CodeRange *range)
{
    uint8_t *bytes = g_malloc0(at.size);
    CodeSpan *span = g_new(CodeSpan, 1);
    *span = (CodeSpan){{at.isa, at.address + at.offset, bytes, at.size}, at.offset};
    if (range)
        memcpy(bytes, range->bytes + (at.address - range->address), at.size);
    if (range && range->wildcards)
        span->unrelocated = g_memdup2(range->wildcards + (at.address - range->address), at.size);
    for (uint32_t done = 0; done < at.size;) {
        Stretch rest = {at.address + done, at.offset};
        size_t copied = read_page(reader, rest, bytes + done, at.size - done);
        if (span->unrelocated)
            memset(span->unrelocated + done, 0, copied);
        done += PAGE_BYTES - PAGE_OFFSET(rest.address + rest.offset);
    }
    g_ptr_array_add(reader->part->spans, span);
    return span;
}

static Isa machine_isa(const CodePart *part)
{
    Image *image = code_part_image(part);
    Isa isa = elf_machine_isa(image_machine(image), image_word_bytes(image));
    return isa < ISA_COUNT ? isa : ISA_FALLBACK;
}

static uint64_t distance(uint64_t a, uint64_t b)
{
    return a > b ? a - b : b - a;
}

// For code that has no location: goes by the rest of the image. A module's sections move apart.
static Stretch guess_stretch(CodePart *part, uint64_t address, const CodeRange *range)
{
    const ProfileLocation *nearest = NULL;
    unsigned isas = 0;
    for (uint32_t i = 0; i < part->profile->location_count; i++) {
        const ProfileLocation *location = &part->profile->locations[i];
        if (location->image != part->image)
            continue;
        isas |= 1U << location->frame.isa;
        if (location->file_address - range->address < range->size &&
            (!nearest ||
             distance(location->file_address, address) < distance(nearest->file_address, address)))
            nearest = location;
    }
    Stretch guess = {.address = address, .isa = machine_isa(part)};
    if (nearest)
        guess.offset = stretch_of(part, nearest).offset;
    else if (!image_is_object(code_part_image(part)))
        guess.offset = part->profile->images[part->image].offset;
    if (__builtin_popcount(isas) == 1)
        guess.isa = __builtin_ctz(isas);
    if (part->locations->len > 0)
        guess.isa = ((const ProfileLocation *)part->locations->pdata[0])->frame.isa;
    else
        part->guessed_mode |=
            isa_tools(guess.isa)->elf->has_unmarked_modes && __builtin_popcount(isas) > 1;
    return guess;
}

// Ends the stretch at the next mapping symbol, and returns the kind of the one that it is under.
static char apply_marks(const GArray *marks, Stretch *at, const CodeRange *range)
{
    char kind = 0;
    for (guint i = 0; i < marks->len; i++) {
        const EncodingMark *mark = &g_array_index(marks, EncodingMark, i);
        if (mark->address > at->address) {
            at->size = MIN(at->size, mark->address - at->address);
            break;
        }
        if (mark->address >= range->address)
            kind = mark->kind;
    }
    Isa marked = isa_of_mapping_symbol(kind);
    if (marked < ISA_COUNT)
        at->isa = marked;
    return kind;
}

// A location is proof of an instruction's start and encoding. Ends the span at the first one that
// reading on from the span's start would miss.
static void end_at_disagreement(const CodePart *part, CodeSpan *span)
{
    Disassembly *code = &span->code;
    uint32_t position = 0;
    for (guint i = 0; i < part->locations->len; i++) {
        const ProfileLocation *location = part->locations->pdata[i];
        uint64_t known = boundary_of(part, location) + span->offset - code->address;
        if (known == 0 || known >= code->size)
            continue;
        Instruction instruction;
        while (position < known && isa_decode(code->isa, code->bytes + position,
                                              code->size - position, 0, &instruction))
            position += instruction.length;
        if (position != known || location->frame.isa != code->isa) {
            code->size = known;
            return;
        }
    }
}

static const ProfileLocation *first_location_in(const CodePart *part, uint64_t start, uint64_t end)
{
    for (guint i = 0; i < part->locations->len; i++) {
        const ProfileLocation *location = part->locations->pdata[i];
        if (location->file_address < end && boundary_of(part, location) >= start &&
            location->file_address + 1 >= start)
            return location;
    }
    return NULL;
}

static void add_symbol_spans(Reader *reader, const Symbol *symbol)
{
    CodePart *part = reader->part;
    const CodeRange *range = code_map_find(image_code_map(code_part_image(part)), symbol->start);
    Stretch at = {0};
    for (uint64_t address = symbol->start; range && address < symbol->end;) {
        const ProfileLocation *location = first_location_in(part, address, symbol->end);
        if (location)
            at = stretch_of(part, location);
        else if (address == symbol->start)
            at = guess_stretch(part, address, range);
        // Code that moves itself, as a boot loader's does, has run at several offsets.
        if (part->heaviest && part->heaviest->frame.isa == at.isa &&
            !image_is_object(code_part_image(part)))
            at.offset = stretch_of(part, part->heaviest).offset;
        at.address = address;
        at.size = MIN(symbol->end - address, MAX_SPAN_BYTES);
        bool is_data = apply_marks(part->binary->marks, &at, range) == 'd';
        CodeSpan *span = add_span(reader, at, range);
        end_at_disagreement(part, span);
        span->is_data = is_data && !first_location_in(part, address + 1, address + at.size) &&
                        !(location && location->file_address == address);
        address += span->code.size;
    }
}

// Without the binary's code, a function is what can be reached from its start and its locations.
typedef struct {
    Reader *reader;
    GArray *pending;     // of Stretch
    GHashTable *reached; // a Stretch for each instruction, by its address
    GHashTable *foreign; // addresses that are known to be another function's
    uint64_t last;       // the highest location
} Trace;

static bool decode_at(Reader *reader, Stretch at, Instruction *instruction)
{
    uint8_t bytes[INSTRUCTION_MAX_BYTES];
    size_t size = read_page(reader, at, bytes, sizeof bytes);
    if (size > 0 && size < sizeof bytes && reader->part->binary)
        size += read_page(reader, (Stretch){at.address + size, at.offset}, bytes + size,
                          sizeof bytes - size);
    return size > 0 && isa_decode(at.isa, bytes, size, at.address, instruction);
}

static bool may_be_ours(const Trace *trace, uint64_t address)
{
    const CodePart *part = trace->reader->part;
    if (!code_part_image(part))
        return !g_hash_table_contains(trace->foreign, &address);
    const Symbol *symbol = image_find_function(code_part_image(part), address);
    return symbol && symbol->origin == part->start;
}

// A jump beyond what is known of the function may be a tail call.
static bool may_follow(const Trace *trace, uint64_t from, const Instruction *jump)
{
    const CodePart *part = trace->reader->part;
    uint64_t end = MIN(trace->last, from + LIKELY_REACH);
    if (jump->conditional)
        end = from + LIKELY_REACH;
    return code_part_image(part) || (jump->target >= part->start && jump->target <= end);
}

static void trace_from(Trace *trace, Stretch at)
{
    Instruction instruction;
    while (!g_hash_table_contains(trace->reached, &at.address) && may_be_ours(trace, at.address) &&
           decode_at(trace->reader, at, &instruction)) {
        at.size = instruction.length;
        g_hash_table_add(trace->reached, g_memdup2(&at, sizeof at));
        Flow flow = instruction.flow;
        if (flow == FLOW_JUMP && instruction.has_target &&
            may_follow(trace, at.address, &instruction)) {
            Stretch target = {instruction.target, at.offset, at.isa};
            g_array_append_val(trace->pending, target);
        }
        if (!instruction.conditional && flow != FLOW_NEXT && flow != FLOW_CALL &&
            flow != FLOW_SYSTEM_CALL && flow != FLOW_HALT)
            break;
        at.address += at.size;
    }
}

static void trace_all(Trace *trace, Stretch at)
{
    g_array_append_val(trace->pending, at);
    for (guint i = 0; i < trace->pending->len; i++)
        trace_from(trace, g_array_index(trace->pending, Stretch, i));
    g_array_set_size(trace->pending, 0);
}

static void trace_call(Trace *trace, Stretch after)
{
    unsigned step = isa_info(after.isa)->alignment;
    Stretch call = after;
    for (unsigned length = step; length <= LONGEST_CALL; length += step) {
        Stretch at = {after.address - length, after.offset, after.isa};
        Instruction instruction;
        if (g_hash_table_contains(trace->reached, &at.address))
            return;
        if (call.address == after.address && decode_at(trace->reader, at, &instruction) &&
            instruction.length == length && instruction.flow == FLOW_CALL)
            call = at;
    }
    trace_all(trace, call);
}

static void list_foreign(Trace *trace)
{
    const CodePart *part = trace->reader->part;
    const Profile *profile = part->profile;
    for (uint32_t i = 0; part->binary && i < profile->location_count; i++) {
        const ProfileLocation *location = &profile->locations[i];
        const ProfileFunction *owner = &profile->functions[profile_real_line(location)->function];
        if (owner->image == part->image && owner->start != part->start)
            g_hash_table_add(trace->foreign, (void *)&owner->start);
    }
}

static int compare_stretches(const void *left, const void *right)
{
    const Stretch *a = left;
    const Stretch *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

static void add_reached_spans(const Trace *trace)
{
    g_autoptr(GList) all = g_list_sort(g_hash_table_get_keys(trace->reached), compare_stretches);
    Stretch run = {0};
    for (const GList *link = all; link; link = link->next) {
        const Stretch *next = link->data;
        if (run.size && next->address == run.address + run.size && next->isa == run.isa &&
            next->offset == run.offset) {
            run.size += next->size;
        } else if (!run.size || next->address >= run.address + run.size) {
            if (run.size)
                add_span(trace->reader, run, NULL);
            run = *next;
        }
    }
    if (run.size)
        add_span(trace->reader, run, NULL);
}

static void add_traced_spans(Reader *reader)
{
    const CodePart *part = reader->part;
    const GPtrArray *locations = part->locations;
    g_autoptr(GArray) pending = g_array_new(false, false, sizeof(Stretch));
    g_autoptr(GHashTable) reached =
        g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    g_autoptr(GHashTable) foreign = g_hash_table_new(g_int64_hash, g_int64_equal);
    Trace trace = {reader, pending, reached, foreign,
                   code_part_place(part, locations->pdata[locations->len - 1])};
    list_foreign(&trace);
    bool started = !part->binary;
    for (guint i = 0; i < locations->len; i++) {
        const ProfileLocation *location = locations->pdata[i];
        Stretch at = stretch_of(part, location);
        if (!started && at.address >= part->start) {
            trace_all(&trace, (Stretch){part->start, at.offset, at.isa});
            started = true;
        }
        at.address = boundary_of(part, location);
        if (location->frame.flags & FRAME_RETURN)
            trace_call(&trace, at);
        else
            trace_all(&trace, at);
    }
    add_reached_spans(&trace);
}

static int compare_locations(const void *left, const void *right, void *part)
{
    uint64_t a = code_part_place(part, *(const ProfileLocation *const *)left);
    uint64_t b = code_part_place(part, *(const ProfileLocation *const *)right);
    return (a > b) - (a < b);
}

void code_part_find_spans(CodePart *part)
{
    g_ptr_array_sort_with_data(part->locations, compare_locations, part);
    Reader reader = {part};
    Image *image = code_part_image(part);
    const Symbol *own =
        image && image_has_code(image) ? image_find_function(image, part->start) : NULL;
    if (own && !own->name && own->start == part->start) {
        add_symbol_spans(&reader, own);
        return;
    }
    if (!own || !symbol_table_find(image_symbols(image), part->start)) {
        if (part->locations->len > 0)
            add_traced_spans(&reader);
        return;
    }
    const SymbolTable *table = image_symbols(image);
    for (size_t i = 0; i < table->count; i++) {
        if (table->symbols[i].origin == part->start)
            add_symbol_spans(&reader, &table->symbols[i]);
    }
}
