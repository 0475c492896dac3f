#include "marks.h"

_Atomic bool marks_gate = true;

static GateWatcher gate_watcher;

void marks_watch_gate(GateWatcher watcher)
{
    gate_watcher = watcher;
}

void marks_translate(QemuBlock *block)
{
}

bool marks_lie_at(const QemuInstruction *instruction)
{
    return false;
}
