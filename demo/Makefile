# Builds the demo's loader and kernel into OUT. docs/reference/demo.md describes them.
OUT ?= ../build/demo
CLANG ?= clang
LLD ?= ld.lld

FLAGS = -std=gnu11 -O2 -g -I. -MMD -MP -ffreestanding -fno-stack-protector -mgeneral-regs-only \
	-fno-omit-frame-pointer -mno-omit-leaf-frame-pointer -fno-optimize-sibling-calls \
	-fno-asynchronous-unwind-tables -Wall -Wextra -Wshadow -Wmissing-prototypes -Werror
KERNEL_FLAGS = --target=x86_64-elf -fPIE -fvisibility=hidden -mno-red-zone
LOADER_FLAGS = --target=i686-elf -fno-pic

KERNEL_SOURCES = $(sort $(wildcard kernel/*.[cS] user/*.c))
LOADER_SOURCES = loader/start.S loader/loader.c kernel/console.c kernel/power.c kernel/bytes.c
KERNEL_OBJECTS = $(KERNEL_SOURCES:%=$(OUT)/64/%.o)
LOADER_OBJECTS = $(LOADER_SOURCES:%=$(OUT)/32/%.o)

.PHONY: all clean
all: $(OUT)/loader $(OUT)/kernel

$(OUT)/kernel: kernel/kernel.ld $(KERNEL_OBJECTS)
	$(LLD) -pie --no-dynamic-linker -z norelro --build-id -T $^ -o $@

$(OUT)/loader: loader/loader.ld $(LOADER_OBJECTS)
	$(LLD) -T $^ -o $@

$(OUT)/64/%.o: % Makefile
	@mkdir -p $(@D)
	$(CLANG) $(FLAGS) $(KERNEL_FLAGS) -c $< -o $@

$(OUT)/32/%.o: % Makefile
	@mkdir -p $(@D)
	$(CLANG) $(FLAGS) $(LOADER_FLAGS) -c $< -o $@

clean:
	rm -rf $(OUT)/32 $(OUT)/64 $(OUT)/loader $(OUT)/kernel

-include $(KERNEL_OBJECTS:.o=.d) $(LOADER_OBJECTS:.o=.d)
