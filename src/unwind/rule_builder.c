#include "unwind/rule_builder.h"

#include <string.h>

#include "unwind/code_view.h"
#include "unwind/lost_link.h"
#include "unwind/tables/cfi_check.h"
#include "unwind/tables/tables.h"

// A context switch is a short function.
#define MAX_SWITCH_BYTES 1024

const char *const call_graph_names[CALL_GRAPH_COUNT] = {"auto", "fp", "dwarf", "orc", "none"};

struct RuleBuilder {
    CodeCache *code_cache;
    ImageSet *images;
    CallGraph method;
    uint32_t generation;
    GHashTable *distinct; // the rules in the code cache
    GArray *tables;       // of each image
    LostLinks *lost_links;
    Rule latest;
    CalleeCache callees;
};

static guint hash_rule(gconstpointer rule)
{
    guint hash = 0;
    for (size_t i = 0; i < sizeof(Rule); i++)
        hash = hash * 31 + ((const uint8_t *)rule)[i];
    return hash;
}

static gboolean rules_equal(gconstpointer a, gconstpointer b)
{
    return memcmp(a, b, sizeof(Rule)) == 0;
}

static bool uses(const RuleBuilder *builder, CallGraph method)
{
    return builder->method == CALL_GRAPH_AUTO || builder->method == method;
}

// Reads those of all images up to this one, unless that has been done.
static const Tables *tables_of(const RuleBuilder *builder, uint32_t index)
{
    while (builder->tables->len <= index) {
        Image *image = image_set_image(builder->images, builder->tables->len);
        Tables tables = {0};
        if (uses(builder, CALL_GRAPH_DWARF))
            tables_read_cfi(&tables, image);
        if (uses(builder, CALL_GRAPH_ORC))
            tables_read_orc(&tables, image);
        g_array_append_val(builder->tables, tables);
    }
    return &g_array_index(builder->tables, Tables, index);
}

RuleBuilder *rule_builder_new(CodeCache *code_cache, ImageSet *images, CallGraph method)
{
    RuleBuilder *builder = g_new(RuleBuilder, 1);
    *builder = (RuleBuilder){code_cache,
                             images,
                             method,
                             image_set_generation(images),
                             g_hash_table_new(hash_rule, rules_equal),
                             g_array_new(false, false, sizeof(Tables)),
                             lost_links_new()};
    // Now, so that no sample has to wait for an index.
    for (uint32_t i = 0; i < image_set_count(images); i++)
        tables_of(builder, i);
    return builder;
}

void rule_builder_free(RuleBuilder *builder)
{
    for (guint i = 0; i < builder->tables->len; i++)
        tables_clear(&g_array_index(builder->tables, Tables, i));
    g_array_unref(builder->tables);
    lost_links_free(builder->lost_links);
    g_hash_table_unref(builder->distinct);
    g_free(builder);
}

bool rule_builder_check(RuleBuilder *builder, GPtrArray *notes, GError **error)
{
    bool offered = builder->method != CALL_GRAPH_DWARF && builder->method != CALL_GRAPH_ORC;
    const GError *refusal = NULL;
    for (uint32_t i = 0; i < image_set_count(builder->images); i++) {
        const Tables *tables = tables_of(builder, i);
        offered |= tables->eh_frame || tables->debug_frame || tables->orc;
        offered |= uses(builder, CALL_GRAPH_DWARF) &&
                   tables_have_body_table(image_set_image(builder->images, i));
        if (!tables->orc_refusal)
            continue;
        refusal = tables->orc_refusal;
        g_ptr_array_add(notes, g_strdup_printf("%s, and is not used", refusal->message));
    }
    if (offered)
        return true;
    if (refusal)
        return error_set(error, ERROR_FAILED, "%s; use --call-graph auto", refusal->message);
    uint32_t count = image_set_count(builder->images);
    g_autofree char *lack =
        count == 0 ? g_strdup("and qprof has no file to look in; give one with -k, or")
        : count == 1
            ? g_strdup_printf("which %s lacks;", image_set_describe(builder->images, 0).path)
            : g_strdup_printf("which all %u files lack;", count);
    return error_set(error, ERROR_FAILED, "--call-graph %s needs %s, %s use --call-graph auto",
                     call_graph_names[builder->method],
                     builder->method == CALL_GRAPH_ORC
                         ? ".orc_unwind (from a Linux with CONFIG_UNWINDER_ORC)"
                         : ".eh_frame, .debug_frame or .ARM.exidx",
                     lack);
}

void rule_builder_refresh(RuleBuilder *builder)
{
    uint32_t generation = image_set_generation(builder->images);
    if (generation != builder->generation)
        code_cache_forget_rules(builder->code_cache);
    builder->generation = generation;
}

// Each way of reading the code can be fooled: the way out by a call that never returns, the way
// in by a label that is not called, such as a function's cold part.
static Rule rule_from_code(const ScanRequest *request, const ScanExit *exit)
{
    if (exit->certain && !exit->switches)
        return exit->rule;
    ScanEntry entry = scan_from_entry(request);
    // A context switch belongs to the thread that called it, for as long as that can be found.
    bool preferred = exit->certain
                         ? entry.intact
                         : entry.built_frame || exit->switches || exit->rule.kind == RULE_NONE;
    if (entry.rule.kind != RULE_NONE && preferred)
        return entry.rule;
    // On a stack of its own, the frame pointer is still that of some other function.
    if (exit->rule.kind != RULE_NONE || entry.lost_stack)
        return exit->rule;
    Rule rule = rule_frame_record(request->isa);
    rule.flags = RULE_ASSUMED;
    if (!exit->returns && request->is_return && scan_cleared_record(request))
        rule.flags |= RULE_CLEARED_RECORD;
    return rule;
}

static Rule rule_from_cfi(const RuleBuilder *builder, const CodeView *code, Isa isa)
{
    const Placement *at = &code->placement;
    return at->image ? tables_cfi_rule(tables_of(builder, at->index), isa, at->address)
                     : rule_new(RULE_NONE, isa);
}

// A call is always in its function's body, but an interrupt may come anywhere.
static Rule rule_from_body_table(const CodeView *code, const ScanRequest *request,
                                 const ScanExit *exit)
{
    const RuleHooks *hooks = rule_hooks(request->isa);
    Rule rule;
    if (!hooks->body_rule || !code->placement.image ||
        !hooks->body_rule(code->placement.image, code->placement.address, request->isa, &rule))
        return rule_new(RULE_NONE, request->isa);
    // Assembly without an entry of its own falls under that of the function before it.
    if (exit->certain)
        return exit->rule;
    if (request->is_return)
        return rule.pc.bytes ? rule : rule_new(RULE_NONE, request->isa);
    ScanEntry entry = scan_from_entry(request);
    return entry.rule.kind != RULE_NONE ? entry.rule : rule;
}

static bool is_called_by_orc(const CodeView *code, const ScanRequest *request, const Tables *orc)
{
    return !request->is_return && request->function_start &&
           tables_orc_rule(orc, request->function_start - code->offset, false).kind == RULE_CALL;
}

static Rule rule_as_called(const RuleBuilder *builder, const CodeView *code,
                           const ScanRequest *request, const ScanExit *exit, const Tables *orc)
{
    bool ends = !exit->returns && !(orc && is_called_by_orc(code, request, orc));
    if (ends && scan_from_entry(request).own_stack)
        return rule_new(RULE_END, request->isa);
    if (lost_link(request, exit))
        return lost_links_rule(builder->lost_links, code, request);
    Rule rule = rule_from_cfi(builder, code, request->isa);
    if (rule.kind != RULE_NONE)
        rule = cfi_check(&rule, request, exit);
    if (rule.kind == RULE_NONE && uses(builder, CALL_GRAPH_DWARF))
        rule = rule_from_body_table(code, request, exit);
    // What ORC leaves open and never returns is entry code, unless its function is one to be
    // called.
    if (rule.kind == RULE_NONE && orc && !exit->returns)
        return ends ? tables_orc_rule(orc, code->placement.address, true) : rule;
    if (rule.kind == RULE_NONE && uses(builder, CALL_GRAPH_FP))
        rule = rule_from_code(request, exit);
    const RuleHooks *hooks = rule_hooks(request->isa);
    if (rule.kind != RULE_TRAP && !request->is_return && hooks->is_vector_table &&
        hooks->is_vector_table(request))
        return rule_new(RULE_NONE, request->isa);
    return rule;
}

static bool is_context_switch(const ScanRequest *request, const ScanExit *exit)
{
    return exit->switches ||
           (exit->certain && request->function_end - request->function_start <= MAX_SWITCH_BYTES &&
            scan_from_entry(request).other_stack);
}

static Rule rule_without_orc(const RuleBuilder *builder, const CodeView *code,
                             const ScanRequest *request, const Tables *orc)
{
    ScanExit exit = scan_to_exit(request);
    Rule rule = exit.rule.kind == RULE_TRAP ? exit.rule
                                            : rule_as_called(builder, code, request, &exit, orc);
    if (exit.fallback.kind != RULE_NONE)
        rule.flags |= RULE_HAS_FALLBACK;
    if (rule.kind == RULE_CALL && !request->is_return && is_context_switch(request, &exit))
        rule.flags |= RULE_SWITCHES;
    if (exit.returns || rule.kind == RULE_TRAP)
        return rule;
    const IsaInfo *info = isa_info(request->isa);
    if (rule.cfa.base == info->record_register && rule_saves_record(&rule, info))
        rule.flags |= RULE_ENDLESS_RECORD;
    else if (info->calls_push)
        rule.flags |= RULE_MAYBE_STUB;
    return rule;
}

// The tables of the code's file if they include ORC for this encoding, or else NULL.
static const Tables *orc_of(const RuleBuilder *builder, const CodeView *code, Isa isa)
{
    const Placement *at = &code->placement;
    const Tables *tables = at->image && rule_hooks(isa)->orc ? tables_of(builder, at->index) : NULL;
    return tables && tables->orc ? tables : NULL;
}

// A file may begin with its trap vectors.
static Rule entry_function_rule(const ScanRequest *request)
{
    ScanExit exit = scan_to_exit(request);
    bool is_stub = exit.rule.kind == RULE_TRAP && exit.rule.pc.base != BASE_NONE &&
                   (!exit.certain || exit.rule.pc.bytes);
    return is_stub ? exit.rule : rule_new(RULE_END, request->isa);
}

static Rule choose_rule(const RuleBuilder *builder, const CodeView *code,
                        const ScanRequest *request)
{
    if (code->placement.image &&
        image_is_entry_function(code->placement.image, code->placement.address))
        return entry_function_rule(request);
    const Placement *at = &code->placement;
    const Tables *orc = orc_of(builder, code, request->isa);
    // Even ORC is wrong in a thunk's last instruction.
    const RuleHooks *hooks = rule_hooks(request->isa);
    Rule rule = hooks->thunk_rule ? hooks->thunk_rule(request) : rule_new(RULE_NONE, request->isa);
    if (rule.kind == RULE_NONE && orc)
        rule = tables_orc_rule(orc, at->address, request->is_return);
    if (rule.kind != RULE_NONE || builder->method == CALL_GRAPH_ORC)
        return rule;
    return rule_without_orc(builder, code, request, orc);
}

// Some return addresses are put on the stack by other means than a call, and the tables say so: a
// signal handler's, and the one that marks the end of the stack.
static bool may_be_returned_to(const RuleBuilder *builder, const CodeView *code,
                               const ScanRequest *request)
{
    if (isa_preceded_by(request->isa, request->code, request->address, FLOW_CALL))
        return true;
    const Tables *orc = orc_of(builder, code, request->isa);
    RuleKind kind = orc ? tables_orc_rule(orc, code->placement.address, true).kind : RULE_NONE;
    if (kind == RULE_END)
        return true;
    kind = rule_from_cfi(builder, code, request->isa).kind;
    return kind == RULE_TRAP || kind == RULE_END;
}

static Rule make_rule(RuleBuilder *builder, const Frame *frame, RuleRank rank, Memory *guest,
                      uint64_t vector)
{
    CodeView code;
    code_view_init(&code, builder->images, code_cache_page(builder->code_cache, frame->page), frame,
                   guest);
    ScanRequest request = {frame->isa,
                           &code.memory,
                           frame->address,
                           frame->flags & FRAME_RETURN,
                           .vector = frame->flags & FRAME_USER ? 0 : vector,
                           .callees = &builder->callees};
    builder->callees.program = code_view_program(&code);
    Image *image = code.placement.image;
    uint64_t start;
    uint64_t end;
    if (image && image_function_range(image, code.placement.address, &start, &end)) {
        request.function_start = start + code.offset;
        request.function_end = end + code.offset;
    }
    const RuleHooks *hooks = rule_hooks(request.isa);
    bool may_jump = hooks->may_be_thunk_jump && hooks->may_be_thunk_jump(&request);
    if (rank == RANK_FALLBACK)
        return may_jump ? hooks->thunk_jump_rule() : scan_to_exit(&request).fallback;
    if (!request.is_return) {
        Rule rule = choose_rule(builder, &code, &request);
        // Programs mix code with and without frame records. Where the running function has made
        // none, the record is its caller's, who would go missing.
        if ((rule.flags & RULE_ASSUMED) && (frame->flags & FRAME_USER))
            rule.kind = RULE_NONE;
        if (rule.kind == RULE_END && request.address == request.function_start)
            rule.flags |= RULE_FUNCTION_START;
        rule.flags |= may_jump ? RULE_SWITCHES | RULE_HAS_FALLBACK : 0;
        return rule;
    }
    Rule rule = rule_new(RULE_NONE, frame->isa);
    if (may_be_returned_to(builder, &code, &request)) {
        rule = choose_rule(builder, &code, &request);
        rule.flags |= RULE_AFTER_CALL;
    }
    uint64_t address = frame->address - code.offset;
    if (image && image_function_range(image, address, &start, &end) && start == address)
        rule.flags |= RULE_FUNCTION_START;
    return rule;
}

static bool is_address(const Place *place)
{
    return place->base == BASE_ZERO && place->offset != 0;
}

// Such a rule holds only where its code is loaded now.
static bool names_an_address(const Rule *rule)
{
    bool found = is_address(&rule->cfa) || is_address(&rule->pc) || is_address(&rule->status);
    for (unsigned i = 0; i < RULE_MAX_POINTERS; i++)
        found |= is_address(&rule->pointers[i]);
    for (Register reg = 0; reg < REG_COUNT; reg++)
        found |= is_address(&rule->registers[reg]);
    return found;
}

const Rule *rule_builder_find(RuleBuilder *builder, const Frame *frame, RuleRank rank,
                              Memory *guest, uint64_t vector)
{
    const Rule *rule = code_cache_rule(builder->code_cache, frame, rank);
    if (rule)
        return rule;
    builder->latest = make_rule(builder, frame, rank, guest, vector);
    const CodePage *page = code_cache_page(builder->code_cache, frame->page);
    if (page && page->floating && names_an_address(&builder->latest))
        return &builder->latest;
    rule = g_hash_table_lookup(builder->distinct, &builder->latest);
    if (!rule) {
        guint count = g_hash_table_size(builder->distinct);
        if (count == CODE_CACHE_MAX_RULES) {
            code_cache_note_limit(builder->code_cache, LIMIT_RULES);
            return &builder->latest;
        }
        builder->code_cache->rules[count] = builder->latest;
        rule = &builder->code_cache->rules[count];
        g_hash_table_add(builder->distinct, &builder->code_cache->rules[count]);
    }
    code_cache_set_rule(builder->code_cache, frame, rank, rule - builder->code_cache->rules);
    return rule;
}
