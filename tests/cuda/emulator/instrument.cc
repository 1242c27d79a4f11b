// A plugin for Clang that puts a call of __eddy_load or __eddy_store before each access, with the size and the
// alignment that the compiler relies on. The sanitizers do not check the alignment of a struct that is copied whole,
// which is how kernels spell vector loads.
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Passes/PassPlugin.h"

namespace eddy::emulator {
namespace {

constexpr char kLoad[] = "__eddy_load";
constexpr char kStore[] = "__eddy_store";

bool IsPlainlyLocal(const llvm::Value* pointer) {
  return llvm::isa<llvm::AllocaInst>(pointer->stripInBoundsConstantOffsets());
}

void Instrument(llvm::Instruction& instruction) {
  llvm::Module& module = *instruction.getModule();
  llvm::IRBuilder<> builder(&instruction);
  const auto size_of = [&](llvm::Type* type) {
    return builder.getInt64(module.getDataLayout().getTypeStoreSize(type));
  };
  const auto check = [&](const char* function, llvm::Value* pointer, llvm::Value* bytes, llvm::MaybeAlign alignment) {
    if (IsPlainlyLocal(pointer)) return;
    llvm::Type* word = builder.getInt64Ty();
    builder.CreateCall(module.getOrInsertFunction(function, builder.getVoidTy(), builder.getPtrTy(), word, word),
                       {pointer, bytes, builder.getInt64(alignment.valueOrOne().value())});
  };
  if (auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction)) {
    check(kLoad, load->getPointerOperand(), size_of(load->getType()), load->getAlign());
  } else if (auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction)) {
    check(kStore, store->getPointerOperand(), size_of(store->getValueOperand()->getType()), store->getAlign());
  } else if (auto* write = llvm::dyn_cast<llvm::MemIntrinsic>(&instruction)) {
    if (auto* copy = llvm::dyn_cast<llvm::MemTransferInst>(write)) {
      check(kLoad, copy->getRawSource(), copy->getLength(), copy->getSourceAlign());
    }
    check(kStore, write->getRawDest(), write->getLength(), write->getDestAlign());
  } else if (auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction)) {
    for (unsigned i = 0; i < call->arg_size(); ++i) {
      llvm::Type* by_value = call->getParamByValType(i);
      if (by_value != nullptr) check(kLoad, call->getArgOperand(i), size_of(by_value), call->getParamAlign(i));
    }
  }
}

struct InstrumentPass : llvm::PassInfoMixin<InstrumentPass> {
  static bool isRequired() { return true; }

  llvm::PreservedAnalyses run(llvm::Module& module, llvm::ModuleAnalysisManager&) {
    for (llvm::Function& function : module) {
      if (function.hasFnAttribute(llvm::Attribute::DisableSanitizerInstrumentation)) continue;
      for (llvm::Instruction& instruction : llvm::instructions(function)) Instrument(instruction);
    }
    return llvm::PreservedAnalyses::none();
  }
};

void Register(llvm::PassBuilder& builder) {
  builder.registerOptimizerLastEPCallback(
      [](llvm::ModulePassManager& passes, auto...) { passes.addPass(InstrumentPass()); });
}

}  // namespace
}  // namespace eddy::emulator

extern "C" llvm::PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "eddy-emulator", "1", eddy::emulator::Register};
}
