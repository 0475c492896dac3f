// The lists are rows of expressions. In these `$it` is an address or an index, as their comments
// say.
#include "expr/thread_list.h"

#include "arch/isa.h"
#include "arch/paged.h"
#include "expr/compiler.h"

#define MAX_CHAINS 4
#define MAX_LAYOUTS 3
#define MAX_SAVED 10

// A ring of nodes through a head that is no task's; or without `next`, tasks at the heads alone.
typedef struct {
    const char *head; // of an index from 0, if it uses one; in an inner chain, of a task
    const char *next; // of a node
    const char *task; // of a node
    bool optional;    // some builds lack it
} Chain;

// One way in which the registers may have been saved. Each expression is of a task.
typedef struct {
    const char *mismatch; // 0 if it is this way; may be NULL
    const char *pc;
    struct {
        unsigned number; // of a register, in the encoding
        const char *value;
    } saved[MAX_SAVED];
} Layout;

typedef struct {
    const char *system;
    unsigned machine;
    Chain chains[MAX_CHAINS];
    Chain inner;                        // from each task of those to its threads, if it has a head
    const char *parts[TASK_PART_COUNT]; // of a task, as are the rest
    const char *alive;                  // not 0; may be NULL
    const char *ended;                  // not 0; may be NULL
    const char *tables;                 // the address of its program's; may be NULL
    Layout layouts[MAX_LAYOUTS];
    bool interrupted; // the pc is no return address
} Row;

// clang-format off
#define TASK "((struct task_struct *)$it)"
#define LINUX_CHAIN(head, member) \
    {"&" head, "((struct list_head *)$it)->next", "$it - (long)&((struct task_struct *)0)->" member}
#define LINUX \
    "Linux", .chains = {LINUX_CHAIN("((struct task_struct *)&init_task)->tasks", "tasks")}, \
    .inner = LINUX_CHAIN(TASK "->signal->thread_head", "thread_node"), \
    .parts = {TASK "->comm", TASK "->group_leader->comm", TASK "->pid", TASK "->tgid"}, \
    .ended = TASK "->exit_state", .tables = TASK "->mm->pgd"
#define PUSHED(member) "((struct inactive_task_frame *)" TASK "->thread.sp)->" member
#define CONTEXT(member) TASK "->thread.cpu_context." member

#define TCB "((struct tskTaskControlBlock *)$it)"
#define FREERTOS_CHAIN(list, ...) \
    {"&" list ".xListEnd", "((struct xLIST_ITEM *)$it)->pxNext", \
     "((struct xLIST_ITEM *)$it)->pvOwner", __VA_ARGS__}
#define WORD(index) "((unsigned *)" TCB "->pxTopOfStack)[" index "]"
// A Cortex-M's own frame follows what the port has pushed. Bit 9 of its eighth word tells of padding.
#define CORTEX_M(mismatch, pushed, length) \
    {mismatch, WORD(pushed " + 6"), \
     {{13, "(unsigned)&" WORD(pushed " + " length) " + (" WORD(pushed " + 7") " >> 7 & 4)"}, \
      {14, WORD(pushed " + 5")}, {4, WORD("0")}, {5, WORD("1")}, {6, WORD("2")}, {7, WORD("3")}, \
      {8, WORD("4")}, {9, WORD("5")}, {10, WORD("6")}, {11, WORD("7")}}}

#define PROC "((struct proc *)$it)"

static const Row rows[] = {
    {LINUX, .machine = EM_X86_64,
     .layouts = {{.pc = PUSHED("ret_addr"),
                  .saved = {{4, "&" PUSHED("ret_addr") " + 1"}, {5, PUSHED("bp")}, {3, PUSHED("bx")},
                            {12, PUSHED("r12")}, {13, PUSHED("r13")}, {14, PUSHED("r14")},
                            {15, PUSHED("r15")}}}}},
    {LINUX, .machine = EM_AARCH64,
     .layouts = {{.pc = CONTEXT("pc"), .saved = {{31, CONTEXT("sp")}, {29, CONTEXT("fp")}}}}},
    {"FreeRTOS", EM_ARM,
     {FREERTOS_CHAIN("pxReadyTasksLists[$it]"), FREERTOS_CHAIN("xDelayedTaskList1"),
      FREERTOS_CHAIN("xDelayedTaskList2"), FREERTOS_CHAIN("xSuspendedTaskList", true)},
     .parts = {TCB "->pcTaskName", [TASK_THREAD_ID] = TCB "->uxTCBNumber"},
     .interrupted = true,
     // Ports for CPUs with floats push the exception's return code too, and then perhaps floats.
     .layouts = {CORTEX_M(WORD("8") " - 0xfffffffd", "9", "8"),
                 CORTEX_M(WORD("8") " - 0xffffffed", "25", "26"),
                 CORTEX_M("(" WORD("15") " & 0x010001ff) - 0x01000000", "8", "8")}},
    {"xv6", EM_RISCV, {{"&proc[$it]"}},
     .parts = {PROC "->name", PROC "->name", PROC "->pid", PROC "->pid"},
     .alive = PROC "->pid",
     .layouts = {{.pc = PROC "->context.ra",
                  .saved = {{2, PROC "->context.sp"}, {8, PROC "->context.s0"}}}}},
};
// clang-format on

struct ThreadList {
    const Arch *arch;
    const Row *row;
    TaskPrograms account;
    GHashTable *programs; // by the address of their text; without those that this build lacks
};

typedef struct {
    Scope scope;
    ThreadList *list;
    GError *error;
} Job;

static void compile(Job *job, const char *text, bool optional)
{
    if (!text || job->error)
        return;
    g_autofree char *cast = g_strdup_printf("(unsigned long)(%s)", text);
    Program program;
    if (expr_compile(&job->scope, cast, EXPR_NUMBER, &program, optional ? NULL : &job->error))
        g_hash_table_insert(job->list->programs, (void *)text, g_memdup2(&program, sizeof program));
}

static void compile_chain(Job *job, const Chain *chain)
{
    compile(job, chain->head, chain->optional);
    compile(job, chain->next, false);
    compile(job, chain->task, false);
}

static void compile_layout(Job *job, const Layout *layout)
{
    compile(job, layout->mismatch, false);
    compile(job, layout->pc, false);
    for (unsigned i = 0; i < MAX_SAVED; i++)
        compile(job, layout->saved[i].value, false);
}

static void compile_row(void *context, TypeSource *types)
{
    Job *job = context;
    const Row *row = job->list->row;
    job->scope.types = types;
    g_clear_error(&job->error);
    for (unsigned i = 0; i < MAX_CHAINS; i++)
        compile_chain(job, &row->chains[i]);
    compile_chain(job, &row->inner);
    compile(job, row->alive, false);
    compile(job, row->ended, false);
    compile(job, row->tables, true);
    for (unsigned i = 0; i < MAX_LAYOUTS; i++)
        compile_layout(job, &row->layouts[i]);
    for (TaskPart part = 0; part < TASK_PART_COUNT && !job->error; part++) {
        if (row->parts[part])
            expr_compile(
                &job->scope, row->parts[part], part < TASK_THREAD_ID ? EXPR_TEXT : EXPR_NUMBER,
                &job->list->account.parts[part], part == TASK_THREAD_ID ? NULL : &job->error);
    }
}

ThreadList *thread_list_compile(Image *image, const Arch *arch, const char *system, GError **error)
{
    const Row *row = rows;
    while (row < rows + G_N_ELEMENTS(rows) &&
           !(g_str_equal(row->system, system) && row->machine == image_machine(image)))
        row++;
    if (row == rows + G_N_ELEMENTS(rows)) {
        error_set(error, ERROR_UNAVAILABLE, "qprof does not know how it saves them on this CPU");
        return NULL;
    }
    ThreadList *list = g_new(ThreadList, 1);
    *list = (ThreadList){
        arch, row, {.max_id = TASK_MAX_ID}, g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    g_autoptr(GArray) symbols = image_all_symbols(image);
    unsigned word_bytes = image_word_bytes(image) ? image_word_bytes(image) : arch->word_bytes;
    Job job = {{image_path(image), arch, word_bytes, symbols, .has_argument = true}, list};
    image_visit_types(image, compile_row, &job);
    if (!job.error)
        return list;
    g_propagate_error(error, job.error);
    thread_list_free(list);
    return NULL;
}

void thread_list_free(ThreadList *list)
{
    g_hash_table_unref(list->programs);
    g_free(list);
}

typedef struct {
    const ThreadList *list;
    PagedMemory paged;
    ProgramInput input;
    GArray *threads;
    unsigned nodes;
    bool whole;
} Reader;

static bool run(Reader *reader, const char *text, uint64_t argument, uint64_t *value)
{
    const Program *program = g_hash_table_lookup(reader->list->programs, text);
    reader->input.argument = argument;
    return program && program_run(program, &reader->input, value) == PROGRAM_DONE;
}

static void read_registers(Reader *reader, uint64_t task, CpuState *state)
{
    const ThreadList *list = reader->list;
    for (const Layout *layout = list->row->layouts;
         layout < list->row->layouts + MAX_LAYOUTS && !state->known; layout++) {
        uint64_t value = 0;
        if ((layout->mismatch && (!run(reader, layout->mismatch, task, &value) || value)) ||
            !run(reader, layout->pc, task, &state->pc))
            continue;
        for (unsigned i = 0; i < MAX_SAVED; i++) {
            Register reg = isa_register(isa_info(state->isa), layout->saved[i].number);
            if (reg < REG_COUNT && run(reader, layout->saved[i].value, task, &value))
                cpu_state_set(state, reg, value);
        }
    }
}

static void add_thread(Reader *reader, uint64_t task)
{
    const Row *row = reader->list->row;
    const CpuState *cpu = reader->input.state;
    uint64_t value;
    if ((row->alive && run(reader, row->alive, task, &value) && !value) ||
        (row->ended && run(reader, row->ended, task, &value) && value))
        return;
    ListedThread thread = {
        .state = {.vector = cpu->vector,
                  .mmu = cpu->mmu,
                  .mmu_known = true,
                  .isa = row->machine == EM_ARM ? cpu->isa : reader->list->arch->isa},
        .pc_is_return = !row->interrupted};
    reader->input.argument = task;
    if (task_account_read(&reader->list->account, &reader->input, &thread.account) !=
        PROGRAM_DONE) {
        reader->whole = false;
        return;
    }
    read_registers(reader, task, &thread.state);
    if (run(reader, row->tables, task, &value) &&
        paged_memory_translate(&reader->paged, value, &value))
        thread.state.space = thread.state.mmu.root[0] = value;
    g_array_append_val(reader->threads, thread);
}

// The tasks of one ring.
static GArray *follow(Reader *reader, const Chain *chain, uint64_t head)
{
    GArray *tasks = g_array_new(false, false, sizeof head);
    if (!chain->next)
        return g_array_append_val(tasks, head);
    uint64_t node = head;
    for (uint64_t task; run(reader, chain->next, node, &node) && node != head &&
                        reader->nodes++ < 2 * THREAD_LIST_MAX &&
                        run(reader, chain->task, node, &task);)
        g_array_append_val(tasks, task);
    reader->whole &= node == head;
    return tasks;
}

static void add_task(Reader *reader, uint64_t task)
{
    const Chain *inner = &reader->list->row->inner;
    uint64_t head;
    if (!run(reader, inner->head, task, &head)) {
        add_thread(reader, task);
        return;
    }
    g_autoptr(GArray) threads = follow(reader, inner, head);
    for (guint i = 0; i < threads->len; i++)
        add_thread(reader, g_array_index(threads, uint64_t, i));
}

GArray *thread_list_read(const ThreadList *list, const CpuState *state, Memory *physical,
                         uint64_t offset, bool *whole)
{
    Reader reader = {list, .input = {state, .offset = offset},
                     .threads = g_array_new(false, false, sizeof(ListedThread)), .whole = true};
    reader.input.memory = paged_memory_init(&reader.paged, list->arch, &state->mmu, physical);
    for (const Chain *chain = list->row->chains; chain < list->row->chains + MAX_CHAINS; chain++) {
        uint64_t count = chain->head && strstr(chain->head, "$it") ? THREAD_LIST_MAX : 1;
        for (uint64_t index = 0, head; index < count && run(&reader, chain->head, index, &head);
             index++) {
            g_autoptr(GArray) tasks = follow(&reader, chain, head);
            for (guint i = 0; i < tasks->len; i++)
                add_task(&reader, g_array_index(tasks, uint64_t, i));
        }
    }
    *whole = reader.whole;
    return reader.threads;
}
