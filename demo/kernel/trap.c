/* Sends each trap and system call to its handler. Interrupts are off throughout. */
#include "kernel/entry.h"
#include "kernel/power.h"
#include "kernel/timer.h"
#include "kernel/usage.h"
#include "kernel/vm.h"
#include "user/syscall.h"

static void trap_handle_page_fault(const struct trap_frame *frame)
{
    uint64_t address;
    __asm__ volatile("mov %%cr2, %0" : "=r"(address));

    usage_enter_kernel();
    if (!vm_handle_fault(address))
        power_fail("demo: cannot serve the page fault on 0x%lx at 0x%lx", address, frame->rip);
    usage_leave_kernel();
}

void trap_handle(struct trap_frame *frame)
{
    switch (frame->vector) {
    case VECTOR_PAGE_FAULT:
        trap_handle_page_fault(frame);
        break;
    case VECTOR_TIMER:
        timer_handle_interrupt();
        break;
    case VECTOR_SPURIOUS:
        break;
    default:
        power_fail("demo: exception %lu (code 0x%lx) at 0x%lx", frame->vector, frame->error_code,
                   frame->rip);
    }
}

void trap_handle_syscall(struct trap_frame *frame)
{
    usage_enter_kernel();
    switch (frame->rax) {
    case SYSCALL_MAP:
        frame->rax = vm_map(frame->rdi, frame->rsi);
        break;
    case SYSCALL_UNMAP:
        frame->rax = vm_unmap(frame->rdi);
        break;
    case SYSCALL_EXIT:
        usage_leave_kernel();
        entry_leave_user(frame->rdi);
    default:
        frame->rax = false;
    }
    usage_leave_kernel();
}
