// The index holds the hash of a short window of code at every `stride` bytes of the file. So of
// `stride` consecutive windows in a running page one is in the index, wherever it was loaded.
#include "placement/code_index.h"

#define MAX_STRIDE 16
#define DENSE_WINDOWS (1U << 18) // the stride grows to keep the index near this size
#define MAX_CANDIDATES 32

// Probes go all over the page, and closely around the one place that is known to be code.
#define WIDE_PROBE_STEP 128
#define CLOSE_PROBE_STEP 16
#define CLOSE_PROBE_REACH 64

#define POSITION_AMBIGUOUS UINT32_MAX

typedef struct {
    uint32_t tag;      // more of the hash; 0 in an empty slot
    uint32_t position; // in the file's code ranges, laid end to end
} Slot;

struct CodeIndex {
    const CodeMap *code;
    unsigned stride;
    size_t slot_count; // half as many again as there are windows
    Slot *slots;
};

bool code_window_hash(const uint8_t *window, uint64_t *hash)
{
    uint64_t halves[2];
    memcpy(halves, window, sizeof halves);
    uint64_t mixed = halves[0] * UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ (mixed >> 32) ^ halves[1]) * UINT64_C(0xd6e8feb86659fd93);
    *hash = (mixed ^ (mixed >> 32)) | 1;
    return halves[0] != halves[1];
}

// The slot that holds the hash, or the empty one where it belongs.
static Slot *find_slot(const CodeIndex *index, uint64_t hash)
{
    size_t i = (hash >> 32) * index->slot_count >> 32;
    while (index->slots[i].tag != 0 && index->slots[i].tag != (uint32_t)hash)
        i = i + 1 < index->slot_count ? i + 1 : 0;
    return &index->slots[i];
}

CodeIndex *code_index_new(const CodeMap *code)
{
    CodeIndex *index = g_new(CodeIndex, 1);
    index->code = code;
    index->stride = MIN(code->total_bytes / DENSE_WINDOWS + 1, MAX_STRIDE);
    index->slot_count = (code->total_bytes / index->stride + code->count) * 3 / 2 + 1;
    index->slots = g_new0(Slot, index->slot_count);

    uint64_t base = 0;
    for (size_t i = 0; i < code->count; i++) {
        const CodeRange *range = &code->ranges[i];
        for (uint64_t at = 0; at + CODE_WINDOW_BYTES <= range->size; at += index->stride) {
            uint64_t hash = 0;
            if (!code_window_hash(range->bytes + at, &hash))
                continue;
            Slot *slot = find_slot(index, hash);
            slot->position = slot->tag ? POSITION_AMBIGUOUS : MIN(base + at, POSITION_AMBIGUOUS);
            slot->tag = (uint32_t)hash;
        }
        base += range->size;
    }
    return index;
}

void code_index_free(CodeIndex *index)
{
    if (!index)
        return;
    g_free(index->slots);
    g_free(index);
}

static uint64_t position_address(const CodeMap *code, uint64_t position)
{
    const CodeRange *range = code->ranges;
    for (; position >= range->size; range++)
        position -= range->size;
    return range->address + position;
}

typedef struct {
    uint64_t offset;
    unsigned votes;
} Candidate;

typedef struct {
    Candidate candidates[MAX_CANDIDATES];
    unsigned count;
} Ballot;

// Keeps the candidates in order of their votes. When full, a newcomer replaces the last.
static void vote(Ballot *ballot, uint64_t offset)
{
    Candidate *all = ballot->candidates;
    unsigned i = 0;
    while (i < ballot->count && all[i].offset != offset)
        i++;
    if (i == ballot->count) {
        ballot->count = MIN(ballot->count + 1, MAX_CANDIDATES);
        i = ballot->count - 1;
        all[i] = (Candidate){.offset = offset};
    }
    Candidate chosen = {offset, all[i].votes + 1};
    for (; i > 0 && all[i - 1].votes < chosen.votes; i--)
        all[i] = all[i - 1];
    all[i] = chosen;
}

static void probe(const CodeIndex *index, const CodePage *page, unsigned start, Ballot *ballot)
{
    for (unsigned at = start; at < start + index->stride && at + CODE_WINDOW_BYTES <= PAGE_BYTES;
         at++) {
        uint64_t hash = 0;
        if (!code_window_hash(page->bytes + at, &hash))
            continue;
        const Slot *slot = find_slot(index, hash);
        if (slot->tag != 0 && slot->position != POSITION_AMBIGUOUS)
            vote(ballot, page->address + at - position_address(index->code, slot->position));
    }
}

unsigned code_index_suggest(const CodeIndex *index, const CodePage *page,
                            uint64_t offsets[CODE_INDEX_MAX_SUGGESTIONS])
{
    Ballot ballot = {0};
    // A dense index affords closer probes for the same number of lookups.
    unsigned close_step = MIN(index->stride, CLOSE_PROBE_STEP);
    unsigned wide_step = WIDE_PROBE_STEP * MAX(index->stride, 4) / MAX_STRIDE;
    unsigned pc = page->first_pc;
    for (unsigned at = pc - MIN(pc, CLOSE_PROBE_REACH); at < pc + CLOSE_PROBE_REACH;
         at += close_step)
        probe(index, page, at, &ballot);
    for (unsigned at = 0; at < PAGE_BYTES; at += wide_step)
        probe(index, page, at, &ballot);

    unsigned count = MIN(ballot.count, CODE_INDEX_MAX_SUGGESTIONS);
    for (unsigned i = 0; i < count; i++)
        offsets[i] = ballot.candidates[i].offset;
    return count;
}
