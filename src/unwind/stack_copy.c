#include "unwind/stack_copy.h"

#include <string.h>

#define RED_ZONE_BYTES 128
#define SHORT_PIECE_BYTES 1024
#define MAX_LINKED_PIECES 3

static void copy_piece(StackCopy *copy, uint64_t sp, size_t size)
{
    for (unsigned i = 0; i < copy->count; i++) {
        if (sp - copy->pieces[i].address < copy->pieces[i].size)
            return;
    }
    if (size > copy->piece_bytes)
        size = copy->piece_bytes;
    StackPiece piece = {.address = sp - RED_ZONE_BYTES};
    if (copy->count == STACK_COPY_MAX_PIECES || copy->room < sizeof piece + size)
        return;
    uint8_t *bytes = copy->end + sizeof piece;
    if (memory_read(copy->memory, piece.address, bytes, 1) == 0)
        piece.address = sp;
    piece.size = memory_read(copy->memory, piece.address, bytes, size);
    if (piece.size == 0)
        return;
    memcpy(copy->end, &piece, sizeof piece);
    copy->end = bytes + piece.size;
    copy->room -= sizeof piece + piece.size;
    copy->pieces[copy->count++] = piece;
}

void stack_copy_add(StackCopy *copy, uint64_t sp)
{
    copy_piece(copy, sp, copy->piece_bytes);
}

void stack_copy_add_short(StackCopy *copy, uint64_t address)
{
    copy_piece(copy, address, SHORT_PIECE_BYTES);
}

void stack_copy_add_linked(StackCopy *copy, const StackLinks *links, unsigned word_bytes)
{
    unsigned limit = copy->count + MAX_LINKED_PIECES;
    for (unsigned i = 0; i < copy->count; i++) {
        StackPiece piece = copy->pieces[i];
        // Nearest first: what lies further up is less likely to be part of this stack.
        for (uint64_t page = 0; page < piece.size; page += PAGE_BYTES) {
            for (unsigned link = 0; link < stack_links_count(links); link++) {
                uint64_t offset = page + PAGE_OFFSET(links->offsets[link] - piece.address);
                uint64_t next;
                if (offset < piece.size && copy->count < limit &&
                    memory_read_word(copy->memory, piece.address + offset, word_bytes, &next) &&
                    next % word_bytes == 0 && next >= PAGE_BYTES)
                    stack_copy_add(copy, next);
            }
        }
    }
}

void stack_copy_add_pointed_to(StackCopy *copy, const WalkPoint *point)
{
    const IsaInfo *info = isa_info(point->isa);
    for (Register reg = 0; reg < REG_COUNT; reg++) {
        unsigned number = isa_machine_register(info, reg);
        uint64_t value = point->registers[reg];
        if ((point->known & REG_BIT(reg)) && value % info->word_bytes == 0 && value >= PAGE_BYTES &&
            (reg == REG_TRAP_SP ||
             (number < GENERAL_REGISTERS && info->kept_by_calls >> number & 1)))
            stack_copy_add_short(copy, value);
    }
}

void stack_copy_change_space(StackCopy *copy)
{
    copy->count = 0;
    if (copy->room < sizeof(StackPiece))
        return;
    memset(copy->end, 0, sizeof(StackPiece));
    copy->end += sizeof(StackPiece);
    copy->room -= sizeof(StackPiece);
}

static bool read_copy(Memory *memory, uint64_t address, void *buffer, size_t size)
{
    const CopiedStack *copy = (const CopiedStack *)memory;
    StackPiece piece;
    for (size_t at = 0; copy->size - at >= sizeof piece; at += piece.size) {
        memcpy(&piece, copy->pieces + at, sizeof piece);
        at += sizeof piece;
        if (piece.size == 0 || piece.size > copy->size - at)
            return false;
        uint64_t offset = address - piece.address;
        if (offset < piece.size && size <= piece.size - offset) {
            memcpy(buffer, copy->pieces + at + offset, size);
            return true;
        }
    }
    return false;
}

CopiedStack copied_stack_open(const uint8_t *pieces, size_t size)
{
    return (CopiedStack){{read_copy}, pieces, size};
}

CopiedStack copied_stack_next_space(const CopiedStack *copy)
{
    StackPiece piece;
    for (size_t at = 0; copy->size - at >= sizeof piece; at += piece.size) {
        memcpy(&piece, copy->pieces + at, sizeof piece);
        at += sizeof piece;
        if (piece.size == 0)
            return copied_stack_open(copy->pieces + at, copy->size - at);
        if (piece.size > copy->size - at)
            break;
    }
    return copied_stack_open(copy->pieces, 0);
}
