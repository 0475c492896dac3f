#include "kvm_handler.h"

#include <errno.h>
#include <glib.h>
#include <linux/kvm.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "api/guest_ram.h"
#include "arch/kvm_ops.h"
#include "base/clock.h"
#include "host/self.h"

typedef struct {
    CpuThread id;
    int fd;
    struct kvm_run *run; // a mapping of our own; NULL if `fd` is no vCPU's
} KvmVcpu;

// The plugin's thread changes these only while the gate is shut and no handler is past it. A
// handler counts itself in before it looks at the gate, and that thread shuts the gate before it
// looks at the count, so one of them always sees the other.
static KvmChannel *channel;
static int doorbell;
static const Arch *arch;
static RamMap ram;
static KvmVcpu vcpus[HOLDER_SLOTS];
static unsigned vcpu_count;

static _Atomic bool gate_open;
static _Atomic unsigned handlers_inside;
static struct sigaction qemu_action;
static void (*_Atomic qemu_handler)(int);

static void answer(unsigned slot)
{
    HoldSlot *question = &channel->questions.slots[slot];
    if (question->state != SLOT_ASKED)
        return;
    int64_t start_ns = clock_now_ns();
    CpuCopy *copy = &channel->board.copies[slot];
    RamView view = guest_ram_view(&ram, vcpus[slot].id.index);
    copy->decoded = vcpus[slot].run && arch->kvm->ask(vcpus[slot].fd, &copy->state);
    copy->error = copy->decoded ? 0 : EFAULT;
    cpu_copy_complete(&channel->board, slot, arch, &view.memory);
    question->answer = (HolderAnswer){.held_ns = clock_now_ns() - start_ns};
    question->state = SLOT_ANSWERED;
    send(doorbell, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

// Returns whether it has also done the work of QEMU's handler.
static bool serve_this_thread(bool sent_by_qemu)
{
    pid_t thread = self_thread_id();
    for (unsigned slot = 0; slot < vcpu_count; slot++) {
        if (vcpus[slot].id.thread != thread)
            continue;
        answer(slot);
        // One of QEMU's own signals may have merged with qprof's, so the vCPU must return to QEMU
        // either way. But QEMU's handler writes to a mapping that is gone once the vCPU is being
        // unplugged, when QEMU itself would no longer signal it.
        if (sent_by_qemu || !vcpus[slot].run)
            return false;
        vcpus[slot].run->immediate_exit = 1;
        return true;
    }
    return false;
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    int saved_errno = errno;
    handlers_inside++;
    bool done = gate_open && serve_this_thread(info->si_pid == getpid());
    handlers_inside--;
    errno = saved_errno;
    if (!done)
        qemu_handler(number);
}

static bool is_installed(struct sigaction *current)
{
    sigaction(KVM_SIGNAL, NULL, current);
    return current->sa_sigaction == on_signal;
}

static bool install(void)
{
    struct sigaction current;
    if (is_installed(&current))
        return true;
    if ((current.sa_flags & SA_SIGINFO) || current.sa_handler == SIG_DFL ||
        current.sa_handler == SIG_IGN)
        return false;
    qemu_action = current;
    qemu_handler = current.sa_handler;
    struct sigaction ours = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    return sigaction(KVM_SIGNAL, &ours, NULL) == 0;
}

static void drop_list(void)
{
    gate_open = false;
    while (handlers_inside)
        clock_sleep_until(clock_now_ns() + 100 * NS_PER_US);
    for (; vcpu_count > 0; vcpu_count--) {
        if (vcpus[vcpu_count - 1].run)
            munmap(vcpus[vcpu_count - 1].run, sizeof(struct kvm_run));
    }
}

static struct kvm_run *map_run(int fd)
{
    void *run = self_file_is_vcpu(fd)
                    ? mmap(NULL, sizeof(struct kvm_run), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                    : MAP_FAILED;
    return run == MAP_FAILED ? NULL : run;
}

void kvm_handler_update(void)
{
    uint32_t serial = channel->list_serial;
    if (!gate_open || serial != channel->taken_serial) {
        drop_list();
        ram = channel->board.ram;
        ram.count = MIN(ram.count, RAM_MAP_MAX_REGIONS);
        guest_ram_check(&ram);
        unsigned count = channel->board.count;
        for (; vcpu_count < MIN(count, HOLDER_SLOTS); vcpu_count++) {
            int fd = channel->vcpu_fds[vcpu_count];
            vcpus[vcpu_count] = (KvmVcpu){channel->board.cpus[vcpu_count], fd, map_run(fd)};
        }
        gate_open = true;
    }
    install();
    channel->taken_serial = serial;
}

bool kvm_handler_attach(KvmChannel *new_channel, int socket)
{
    char name[sizeof new_channel->arch + 1] = "";
    memcpy(name, new_channel->arch, sizeof new_channel->arch);
    arch = arch_by_name(name);
    if (!arch || !arch->kvm || !arch->kvm->ask || !install())
        return false;
    channel = new_channel;
    doorbell = socket;
    kvm_handler_update();
    return true;
}

void kvm_handler_detach(void)
{
    struct sigaction current;
    if (is_installed(&current))
        sigaction(KVM_SIGNAL, &qemu_action, NULL);
    drop_list();
}
