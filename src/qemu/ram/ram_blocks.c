#include "qemu/ram/ram_blocks.h"

#include <string.h>

#include "host/process_memory.h"

// "    ssram-0    4 KiB  0x0000000001010000 0x0000000000400000 0x0000000000400000 0x00007f09916000"
#define BLOCK_PATTERN \
    "^ *(\\S.*?) +\\d+ \\w*B +0x([0-9a-f]+) 0x([0-9a-f]+) 0x([0-9a-f]+)(?: 0x([0-9a-f]+))?"

enum {
    NUMBER_USED = 1,
    NUMBER_LARGEST
};

// QEMU's own record of a block holds the three numbers in a row, with its address shortly before
// them and its name shortly after.
#define WORDS_BEFORE 4
#define NAME_REACH 64

typedef struct {
    uint64_t before[WORDS_BEFORE];
    uint64_t numbers[3];
    char after[NAME_REACH + MTREE_NAME_BYTES];
} Record;

typedef struct {
    pid_t pid;
    GArray *blocks;
    unsigned *matches; // for each block
} Search;

GArray *ram_blocks_parse(const char *text)
{
    GArray *blocks = g_array_new(false, true, sizeof(RamBlock));
    g_autoptr(GRegex) pattern =
        g_regex_new(BLOCK_PATTERN, G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    for (g_regex_match(pattern, text, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        g_auto(GStrv) fields = g_match_info_fetch_all(match);
        RamBlock block = {0};
        g_strlcpy(block.name, fields[1], sizeof block.name);
        for (size_t i = 0; i < G_N_ELEMENTS(block.numbers); i++)
            block.numbers[i] = g_ascii_strtoull(fields[2 + i], NULL, 16);
        block.host = fields[5] ? g_ascii_strtoull(fields[5], NULL, 16) : 0;
        g_array_append_val(blocks, block);
    }
    return blocks;
}

// QEMU maps a block at a page's start, and follows it with a page that cannot be read.
static bool is_mapping_of(pid_t pid, uint64_t address, const RamBlock *block)
{
    uint8_t bytes[2];
    uint64_t last = address + block->numbers[NUMBER_LARGEST] - 1;
    return address && PAGE_OFFSET(address) == 0 &&
           process_memory_read(pid, address, bytes, 1) == 1 &&
           process_memory_read(pid, last, bytes, sizeof bytes) == 1;
}

static void try_record(const Search *search, guint index, uint64_t used_address)
{
    RamBlock *block = &g_array_index(search->blocks, RamBlock, index);
    Record record;
    process_memory_read(search->pid, used_address - offsetof(Record, numbers[NUMBER_USED]), &record,
                        sizeof record);
    if (memcmp(record.numbers, block->numbers, sizeof record.numbers) != 0 ||
        !memmem(record.after, sizeof record.after, block->name, strlen(block->name) + 1))
        return;
    for (unsigned i = 0; i < WORDS_BEFORE; i++) {
        if (record.before[i] != block->host &&
            is_mapping_of(search->pid, record.before[i], block)) {
            block->host = record.before[i];
            search->matches[index]++;
        }
    }
}

static bool search_pages(void *context, uint64_t address, const void *bytes, size_t size)
{
    const Search *search = context;
    const uint64_t *words = bytes;
    for (size_t i = 0; i < size / sizeof *words; i++) {
        // A size is a number of pages.
        if (words[i] == 0 || PAGE_OFFSET(words[i]))
            continue;
        for (guint index = 0; index < search->blocks->len; index++) {
            if (words[i] == g_array_index(search->blocks, RamBlock, index).numbers[NUMBER_USED])
                try_record(search, index, address + i * sizeof *words);
        }
    }
    return true;
}

void ram_blocks_search(GArray *blocks, pid_t pid, const RamMap *guest_ram)
{
    if (pid <= 0 || blocks->len == 0 || g_array_index(blocks, RamBlock, 0).host)
        return;
    g_autofree unsigned *matches = g_new0(unsigned, blocks->len);
    process_memory_search(pid, guest_ram, search_pages, &(Search){pid, blocks, matches}, NULL);
    for (guint i = 0; i < blocks->len; i++) {
        if (matches[i] != 1)
            g_array_index(blocks, RamBlock, i).host = 0;
    }
}

// A block has its region's name, after the path of its device if it has one.
static bool is_named(const RamBlock *block, const char *name)
{
    const char *slash = strrchr(block->name, '/');
    return g_str_equal(block->name, name) || (slash && g_str_equal(slash + 1, name));
}

uint64_t ram_blocks_locate(const GArray *blocks, const MtreeRange *range)
{
    const RamBlock *found = NULL;
    for (guint i = 0; i < blocks->len; i++) {
        const RamBlock *block = &g_array_index(blocks, RamBlock, i);
        uint64_t used = block->numbers[NUMBER_USED];
        if (!is_named(block, range->name) || range->offset >= used ||
            range->size > used - range->offset)
            continue;
        if (found)
            return 0;
        found = block;
    }
    return found && found->host ? found->host + range->offset : 0;
}
