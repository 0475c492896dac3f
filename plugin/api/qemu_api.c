#include "qemu_api.h"

#include <dlfcn.h>
#include <string.h>

// From this version on, callbacks take a pointer of ours in place of the plugin's id.
#define API_WITH_DATA 7

QemuApi qemu;

static uint64_t id;
static QemuHooks hooks[8];
static size_t hook_count;

typedef void (*AnyFunction)(void);

// Before API 7 these calls take no `data`, and do not mind getting it.
typedef void (*Registration)(uint64_t plugin_id, AnyFunction callback, void *data);

static struct {
    Registration translate, flush, add_cpu, sleep, wake, exit, visit_cpus, reset;
    const void *(*instruction_data)(const QemuInstruction *instruction); // these two before API 3
    size_t (*instruction_size)(const QemuInstruction *instruction);
} calls;

static const struct {
    const char *name;
    void *slot;
    int since;
    int gone; // the first API without it, or 0
} symbols[] = {
    {"qemu_plugin_register_vcpu_tb_trans_cb", &calls.translate, 1},
    {"qemu_plugin_register_flush_cb", &calls.flush, 1},
    {"qemu_plugin_register_vcpu_init_cb", &calls.add_cpu, 1},
    {"qemu_plugin_register_vcpu_idle_cb", &calls.sleep, 1},
    {"qemu_plugin_register_vcpu_resume_cb", &calls.wake, 1},
    {"qemu_plugin_register_atexit_cb", &calls.exit, 1},
    {"qemu_plugin_vcpu_for_each", &calls.visit_cpus, 1},
    {"qemu_plugin_reset", &calls.reset, 1},
    {"qemu_plugin_insn_data", &calls.instruction_data, 1},
    {"qemu_plugin_insn_haddr", &qemu.instruction_in_host, 1},
    {"qemu_plugin_tb_n_insns", &qemu.block_length, 1},
    {"qemu_plugin_tb_get_insn", &qemu.block_instruction, 1},
    {"qemu_plugin_insn_vaddr", &qemu.instruction_address, 1},
    {"qemu_plugin_insn_size", &calls.instruction_size, 1, 3},
    {"qemu_plugin_insn_size", &qemu.instruction_size, 3},
    {"qemu_plugin_register_vcpu_insn_exec_cb", &qemu.on_instruction, 1},
    {"qemu_plugin_register_vcpu_tb_exec_cb", &qemu.on_block, 1},
    {"qemu_plugin_register_vcpu_mem_cb", &qemu.on_access, 1},
    {"qemu_plugin_register_vcpu_insn_exec_inline", &qemu.on_instruction_add, 1, 2},
    {"qemu_plugin_register_vcpu_insn_exec_inline_per_vcpu", &qemu.on_instruction_inline, 2},
    {"qemu_plugin_scoreboard_new", &qemu.scoreboard_new, 2},
    {"qemu_plugin_scoreboard_find", &qemu.scoreboard_find, 2},
    {"qemu_plugin_get_registers", &qemu.registers, 2},
    {"qemu_plugin_read_register", &qemu.read_register, 2},
    {"qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu", &qemu.on_block_inline, 2},
    {"qemu_plugin_insn_data", &qemu.instruction_bytes, 3},
    {"qemu_plugin_register_vcpu_tb_exec_cond_cb", &qemu.on_block_if, 3},
};

// Some of QEMU 7.2's CPUs, such as LoongArch, fetch their code behind the plugin API's back. Those
// that have a port have aligned instructions of four bytes.
static size_t find_size(const QemuInstruction *instruction)
{
    size_t size = calls.instruction_size(instruction);
    const uint8_t *host = size ? NULL : qemu.instruction_in_host(instruction);
    return host ? 4 - (uintptr_t)host % 4 : size;
}

static size_t copy_instruction(const QemuInstruction *instruction, void *bytes, size_t size)
{
    size = MIN(size, find_size(instruction));
    if (size)
        memcpy(bytes,
               calls.instruction_size(instruction) ? calls.instruction_data(instruction)
                                                   : qemu.instruction_in_host(instruction),
               size);
    return size;
}

bool qemu_api_load(uint64_t plugin_id, const QemuInfo *info)
{
    id = plugin_id;
    qemu.api = info->api;
    qemu.instruction_bytes = copy_instruction;
    qemu.instruction_size = find_size;
    for (size_t i = 0; i < G_N_ELEMENTS(symbols); i++) {
        if (qemu.api < symbols[i].since || (symbols[i].gone && qemu.api >= symbols[i].gone))
            continue;
        void *function = dlsym(RTLD_DEFAULT, symbols[i].name);
        if (!function)
            return false;
        memcpy(symbols[i].slot, &function, sizeof function);
    }
    return true;
}

#define RUN_HOOKS(name, ...)                  \
    for (size_t i = 0; i < hook_count; i++) { \
        if (hooks[i].name)                    \
            hooks[i].name(__VA_ARGS__);       \
    }

#define HOOK(name, Type)                                          \
    static void name##_with_id(uint64_t plugin_id, Type argument) \
    {                                                             \
        RUN_HOOKS(name, argument)                                 \
    }                                                             \
    static void name##_with_data(Type argument, void *data)       \
    {                                                             \
        RUN_HOOKS(name, argument)                                 \
    }

HOOK(translate, QemuBlock *)
HOOK(add_cpu, unsigned)
HOOK(sleep, unsigned)
HOOK(wake, unsigned)

// Before API 7 QEMU passes no pointer along, but it calls back in the thread that asked.
static _Thread_local void (*visitor)(unsigned cpu);

static void visit_with_id(uint64_t plugin_id, unsigned cpu)
{
    visitor(cpu);
}

static void visit_with_data(unsigned cpu, void *data)
{
    visitor(cpu);
}

static void run_flush(void)
{
    RUN_HOOKS(flush)
}

static void run_exit(void)
{
    RUN_HOOKS(exit)
}

#define FOR_THIS_API(name) \
    (qemu.api >= API_WITH_DATA ? (AnyFunction)name##_with_data : (AnyFunction)name##_with_id)

static void register_hooks(void)
{
    calls.translate(id, FOR_THIS_API(translate), NULL);
    calls.add_cpu(id, FOR_THIS_API(add_cpu), NULL);
    calls.sleep(id, FOR_THIS_API(sleep), NULL);
    calls.wake(id, FOR_THIS_API(wake), NULL);
    calls.flush(id, run_flush, NULL);
    calls.exit(id, run_exit, NULL);
}

void qemu_api_hook(const QemuHooks *chosen)
{
    g_assert(hook_count < G_N_ELEMENTS(hooks));
    hooks[hook_count++] = *chosen;
    register_hooks();
}

void qemu_api_retranslate(void)
{
    // A reset also drops every hook.
    calls.reset(id, register_hooks, NULL);
}

void qemu_api_visit_cpus(void (*visit)(unsigned cpu))
{
    visitor = visit;
    calls.visit_cpus(id, FOR_THIS_API(visit), NULL);
}
