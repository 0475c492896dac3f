#include "view/display_names.h"

#include <inttypes.h>
#include <string.h>

#include "profile/short_name.h"

#define MAX_NAME_CHARACTERS 100
#define MAX_EXCERPT_CHARACTERS 40
#define WORD_BREAKS " ,:<>(){}[]&*"

struct DisplayNames {
    const Selection *selection;
    char **texts; // by function; NULL for one without samples
};

typedef struct {
    const ProfileFunction *function;
    char **text; // its place in DisplayNames
} Member;

// Functions whose labels are alike so far, sorted by full name.
typedef struct {
    const Profile *profile;
    const Member *members;
    size_t count;
} Clash;

// Proposes a longer label for one of a clash's members, or returns NULL.
typedef char *Proposer(const Clash *clash, size_t index, NameDetail detail);

typedef struct {
    Proposer *propose;
    NameDetail detail;
} Refinement;

const char *display_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash && slash[1] ? slash + 1 : path;
}

static char *shortest_label(const char *name)
{
    g_autofree char *text = short_name(name, (NameDetail){0});
    if (g_utf8_strlen(text, -1) <= MAX_NAME_CHARACTERS)
        return g_steal_pointer(&text);
    const char *head_end = g_utf8_offset_to_pointer(text, MAX_NAME_CHARACTERS / 3);
    const char *tail = g_utf8_offset_to_pointer(text + strlen(text), -MAX_NAME_CHARACTERS / 2);
    return g_strdup_printf("%.*s...%s", (int)(head_end - text), text, tail);
}

static char *propose_detail(const Clash *clash, size_t index, NameDetail detail)
{
    g_autofree char *text = short_name(clash->members[index].function->name, detail);
    return g_utf8_strlen(text, -1) <= MAX_NAME_CHARACTERS ? g_steal_pointer(&text) : NULL;
}

static size_t first_difference(const char *a, const char *b)
{
    size_t length = 0;
    while (a[length] && a[length] == b[length])
        length++;
    return length;
}

static bool is_word_break(char character)
{
    return strchr(WORD_BREAKS, character) != NULL;
}

// The word at `parting`; or, if that is punctuation, the words on both sides.
static char *quote_around(const char *name, const char *parting)
{
    const char *start = parting;
    while (start > name && parting - start < MAX_EXCERPT_CHARACTERS / 2 &&
           (is_word_break(*start) || !is_word_break(start[-1])))
        start--;
    while (start > name && (*start & 0xc0) == 0x80) // inside a character
        start--;
    const char *last_word = parting + strspn(parting, WORD_BREAKS);
    if (!*last_word)
        last_word = parting;
    const char *stop = last_word + MAX(strcspn(last_word, WORD_BREAKS), 1);
    const char *end = start;
    for (int i = 0; *end && end < stop && i < MAX_EXCERPT_CHARACTERS; i++)
        end = g_utf8_next_char(end);
    return g_strndup(start, end - start);
}

// The first member whose name is above `name`, or with `or_equal`, not below it.
static size_t first_above(const Clash *clash, const char *name, bool or_equal)
{
    size_t low = 0;
    for (size_t high = clash->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        int order = strcmp(clash->members[middle].function->name, name);
        if (order > 0 || (or_equal && order == 0))
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

// Quotes the full name where it parts from those most like it.
static char *propose_excerpt(const Clash *clash, size_t index, NameDetail unused)
{
    const Member *member = &clash->members[index];
    const char *name = member->function->name;
    size_t parting = 0;
    // Namesakes are passed over, so that they get the same quote and stay together.
    const size_t others[] = {first_above(clash, name, true) - 1, first_above(clash, name, false)};
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++) {
        size_t other = others[i];
        if (other < clash->count)
            parting = MAX(parting, first_difference(name, clash->members[other].function->name));
    }
    g_autofree char *excerpt = quote_around(name, name + parting);
    return g_strdup_printf("%s [%s]", *member->text, excerpt);
}

static char *with_base_name(const Member *member, const char *path)
{
    return path ? g_strdup_printf("%s (%s)", *member->text, display_base_name(path))
                : g_strdup(*member->text);
}

static char *propose_file(const Clash *clash, size_t index, NameDetail unused)
{
    return with_base_name(&clash->members[index], clash->members[index].function->file);
}

static char *propose_image(const Clash *clash, size_t index, NameDetail unused)
{
    const Member *member = &clash->members[index];
    return with_base_name(member, profile_image_path(clash->profile, member->function->image));
}

static char *propose_address(const Clash *clash, size_t index, NameDetail unused)
{
    const Member *member = &clash->members[index];
    return g_strdup_printf("%s (0x%" PRIx64 ")", *member->text, member->function->start);
}

static char *propose_number(const Clash *clash, size_t index, NameDetail unused)
{
    return g_strdup_printf("%s #%zu", *clash->members[index].text, index + 1);
}

// Takes the proposals if every member has one, and they tell at least some apart.
static void refine_clash(const Clash *clash, const Refinement *refinement)
{
    g_auto(GStrv) proposals = g_new0(char *, clash->count + 1);
    bool helps = false;
    for (size_t i = 0; i < clash->count; i++) {
        proposals[i] = refinement->propose(clash, i, refinement->detail);
        if (!proposals[i])
            return;
        helps |= strcmp(proposals[i], proposals[0]) != 0;
    }
    for (size_t i = 0; helps && i < clash->count; i++) {
        char *replaced = *clash->members[i].text;
        *clash->members[i].text = proposals[i];
        proposals[i] = replaced;
    }
}

static int compare_members(gconstpointer left, gconstpointer right)
{
    const Member *a = left;
    const Member *b = right;
    int by_label = strcmp(*a->text, *b->text);
    return by_label ? by_label : strcmp(a->function->name, b->function->name);
}

// False if there was no clash left.
static bool refine(const Profile *profile, GArray *members, const Refinement *refinement)
{
    g_array_sort(members, compare_members);
    bool clashed = false;
    for (size_t start = 0; start < members->len;) {
        Clash clash = {profile, &g_array_index(members, Member, start), 1};
        while (start + clash.count < members->len &&
               strcmp(*clash.members[0].text, *clash.members[clash.count].text) == 0)
            clash.count++;
        if (clash.count > 1) {
            refine_clash(&clash, refinement);
            clashed = true;
        }
        start += clash.count;
    }
    return clashed;
}

DisplayNames *display_names_new(const Selection *selection, bool full_names)
{
    // The most readable first. The last always succeeds.
    static const Refinement refinements[] = {
        {propose_detail, {.template_depth = 1}},
        {propose_detail, {.parameters = true}},
        {propose_detail, {.parameters = true, .template_depth = 1}},
        {propose_detail, {.parameters = true, .template_depth = 2}},
        {propose_excerpt},
        {propose_excerpt},
        {propose_file},
        {propose_image},
        {propose_address},
        {propose_number},
    };

    DisplayNames *labels = g_new(DisplayNames, 1);
    *labels = (DisplayNames){selection, g_new0(char *, selection->function_count)};
    g_autoptr(GArray) members = g_array_new(false, false, sizeof(Member));
    for (uint32_t i = SELECTION_ROOT + 1; i < selection->frame_count; i++) {
        const SelectionFrame *frame = &selection->frames[i];
        Member member = {selection_function(selection, frame->function),
                         &labels->texts[frame->function]};
        if (frame->total == 0 || *member.text || selection_is_group(selection, frame->function))
            continue;
        const char *name = member.function->name;
        *member.text = full_names ? g_strdup(name) : shortest_label(name);
        g_array_append_val(members, member);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(refinements); i++) {
        if (!refine(selection->profile, members, &refinements[i]))
            break;
    }
    return labels;
}

void display_names_free(DisplayNames *labels)
{
    if (!labels)
        return;
    for (uint32_t i = 0; i < labels->selection->function_count; i++)
        g_free(labels->texts[i]);
    g_free(labels->texts);
    g_free(labels);
}

const char *display_names_get(const DisplayNames *labels, uint32_t function)
{
    const char *text = labels->texts[function];
    return text ? text : selection_function(labels->selection, function)->name;
}
