// The input is an expression, a zero byte, then BTF. It also serves as the guest's memory.
#include "expr/compiler.h"
#include "expr/task_query.h"
#include "object/btf.h"
#include "target.h"

typedef struct {
    Memory memory;
    const uint8_t *data;
    size_t size;
} Repeated;

static bool read_repeated(Memory *memory, uint64_t address, void *buffer, size_t size)
{
    const Repeated *repeated = (Repeated *)memory;
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)buffer)[i] = repeated->data[(address + i) % repeated->size];
    return address % 7 != 0;
}

static void run(TaskQuery *query, const Arch *arch, const uint8_t *data, size_t size)
{
    Repeated memory = {{read_repeated}, data, size};
    CpuState state = {
        .known = UINT64_MAX, .kernel_pointer = 1, .mmu_known = true, .isa = arch->isa};
    TaskAccount account;
    query->ready = true;
    query->programs.max_id = TASK_MAX_ID;
    task_query_run(query, arch, 0, &memory.memory, &state, &(TaskMemo){0}, &account);
    g_assert_true(strnlen(account.thread_name, TASK_NAME_BYTES) < TASK_NAME_BYTES);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = input_text(data, size);
    size_t start = strlen(text) + 1;
    if (start > size)
        return 0;
    g_autoptr(GArray) symbols = g_array_new(false, false, sizeof(RawSymbol));
    RawSymbol known[] = {{"current", 0x1000}, {"untyped", 8}, {"twice", 16}, {"twice", 24}};
    g_array_append_vals(symbols, known, G_N_ELEMENTS(known));
    Scope scope = {
        "kernel", arch_by_name("x86_64"), 8, symbols, btf_open(data + start, size - start), 16};
    TaskQuery query = {0};
    for (ExprGoal goal = EXPR_TEXT; goal <= EXPR_NUMBER; goal++) {
        g_autoptr(GError) error = NULL;
        Program *program =
            &query.programs.parts[goal == EXPR_TEXT ? TASK_THREAD_NAME : TASK_THREAD_ID];
        bool compiled = expr_compile(&scope, text, goal, program, &error);
        g_assert_true(compiled == !error && compiled == (program->count > 0));
    }
    btf_free(scope.types);
    run(&query, scope.arch, data, size);

    // The plugin runs whatever lies in shared memory.
    memcpy(&query.programs.parts[TASK_THREAD_NAME], data, MIN(size, sizeof(Program)));
    run(&query, scope.arch, data, size);
    return 0;
}
