// Keeps the waits that fences, barriers and atomics need in and after loops.
//
// LLVM 22 marks those as soft, and deletes one if nothing is pending when it first visits its
// block. That is before it has seen what the loop's last pass left, so __syncthreads() at the top
// of a loop may not wait for the stores at the bottom. Source: applyPreexistingWaitcnt in
// SIInsertWaitcnts.cpp, and llvm-project pull request 220356.
#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/CodeGen/MachineFunctionPass.h>
#include <llvm/CodeGen/TargetInstrInfo.h>
#include <llvm/CodeGen/TargetPassConfig.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>
#include <llvm/PassInfo.h>
#include <llvm/PassRegistry.h>
#include <llvm/Target/RegisterTargetPassConfigCallback.h>

using namespace llvm;

namespace
{

// The opcodes are in no installed header, but they are numbered in the order of their names.
void harden(MachineInstr &instruction, const TargetInstrInfo &info)
{
    StringRef name = info.getName(instruction.getOpcode());
    if (!name.starts_with("S_WAIT") || !name.consume_back("_soft"))
        return;
    unsigned opcode = instruction.getOpcode();
    while (info.getName(opcode) != name)
        opcode--;
    instruction.setDesc(info.get(opcode));
}

struct KeepWaits : MachineFunctionPass {
    static inline char ID;

    KeepWaits() : MachineFunctionPass(ID)
    {
    }

    bool runOnMachineFunction(MachineFunction &function) override
    {
        SmallPtrSet<MachineBasicBlock *, 16> before_loops;
        for (MachineBasicBlock *block : ReversePostOrderTraversal<MachineFunction *>(&function)) {
            if (all_of(block->predecessors(), [&](auto *from) { return before_loops.count(from); }))
                before_loops.insert(block);
            else
                for (MachineInstr &instruction : block->instrs())
                    harden(instruction, *function.getSubtarget().getInstrInfo());
        }
        return before_loops.size() != function.size();
    }
};

RegisterTargetPassConfigCallback insertion([](TargetMachine &, PassManagerBase &,
                                              TargetPassConfig *config) {
    const PassInfo *after =
        PassRegistry::getPassRegistry()->getPassInfo(StringRef("si-memory-legalizer"));
    config->insertPass(after->getTypeInfo(), new KeepWaits);
});

} // namespace
