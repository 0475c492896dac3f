// One attachment's ShadowBlocks. The same code gives the same one, however often it is translated.
// The caller serializes all calls.
#pragma once

#include "api/block_setting.h"
#include "capture/capturer.h"
#include "shadow/block.h"

typedef struct ShadowBlocks ShadowBlocks;

ShadowBlocks *shadow_blocks_new(const Arch *arch, const Attachment *attachment);

// Call it once no translated code is left that refers to them.
void shadow_blocks_free(ShadowBlocks *blocks);

// NULL if there is no room.
ShadowBlock *shadow_blocks_find(ShadowBlocks *blocks, const BlockSetting *setting,
                                QemuBlock *block);
