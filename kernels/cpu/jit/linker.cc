// The only file that sees LLVM. It uses the C interface, whose headers are small and stable.
#include "kernels/cpu/jit/linker.h"

#include <type_traits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/ir/error.h"
#include "llvm-c/Analysis.h"
#include "llvm-c/Core.h"
#include "llvm-c/IRReader.h"
#include "llvm-c/LLJIT.h"
#include "llvm-c/Target.h"
#include "llvm-c/TargetMachine.h"
#include "llvm-c/Transforms/PassBuilder.h"

namespace eddy::kernels::cpu {
namespace {

// None of these changes a floating-point result, other than the bits of a NaN.
constexpr char kPasses[] =
    "function(sroa,early-cse<memssa>,simplifycfg,instcombine<no-verify-fixpoint>,adce,simplifycfg)";

template <auto kDispose>
struct Disposer {
  void operator()(auto* pointer) const { kDispose(pointer); }
};
template <typename Reference, auto kDispose>
using Owned = std::unique_ptr<std::remove_pointer_t<Reference>, Disposer<kDispose>>;
using Message = Owned<char*, LLVMDisposeMessage>;
using Jit = std::shared_ptr<std::remove_pointer_t<LLVMOrcLLJITRef>>;

absl::Status Failure(const char* message) { return absl::InternalError(absl::StrCat("LLVM: ", message)); }

absl::Status Checked(LLVMErrorRef error) {
  return error == nullptr ? absl::OkStatus()
                          : Failure(Owned<char*, LLVMDisposeErrorMessage>(LLVMGetErrorMessage(error)).get());
}

// For the calls that return whether they failed, and a message.
template <typename Call>
absl::Status WithMessage(Call call) {
  char* text = nullptr;
  const bool failed = call(&text) != 0;
  const Message message(text);
  return failed ? Failure(text) : absl::OkStatus();
}

class LinkedCode final : public Code {
 public:
  explicit LinkedCode(Jit jit)
      : jit_(std::move(jit)), tracker_(LLVMOrcJITDylibCreateResourceTracker(LLVMOrcLLJITGetMainJITDylib(jit_.get()))) {}
  ~LinkedCode() override {
    Checked(LLVMOrcResourceTrackerRemove(tracker_.get())).IgnoreError();
    LLVMOrcSymbolStringPoolClearDeadEntries(
        LLVMOrcExecutionSessionGetSymbolStringPool(LLVMOrcLLJITGetExecutionSession(jit_.get())));
  }

  // Takes the object file.
  absl::Status Load(LLVMMemoryBufferRef object, const std::vector<std::string>& names) {
    EDDY_RETURN_IF_ERROR(Checked(LLVMOrcLLJITAddObjectFileWithRT(jit_.get(), tracker_.get(), object)));
    for (const std::string& name : names) {
      LLVMOrcExecutorAddress address = 0;
      EDDY_RETURN_IF_ERROR(Checked(LLVMOrcLLJITLookup(jit_.get(), &address, name.c_str())));
      functions_.push_back(reinterpret_cast<void*>(address));  // NOLINT(performance-no-int-to-ptr)
    }
    return absl::OkStatus();
  }

 private:
  const Jit jit_;
  const Owned<LLVMOrcResourceTrackerRef, LLVMOrcReleaseResourceTracker> tracker_;
};

class OrcLinker final : public Linker {
 public:
  absl::Status Start() {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMOrcLLJITRef jit = nullptr;
    EDDY_RETURN_IF_ERROR(Checked(LLVMOrcCreateLLJIT(&jit, nullptr)));
    jit_ = Jit(jit, [](LLVMOrcLLJITRef done) { Checked(LLVMOrcDisposeLLJIT(done)).IgnoreError(); });
    const char* triple = LLVMOrcLLJITGetTripleString(jit);
    LLVMTargetRef target = nullptr;
    EDDY_RETURN_IF_ERROR(
        WithMessage([&](char** message) { return LLVMGetTargetFromTriple(triple, &target, message); }));
    machine_.reset(LLVMCreateTargetMachine(target, triple, Message(LLVMGetHostCPUName()).get(),
                                           Message(LLVMGetHostCPUFeatures()).get(), LLVMCodeGenLevelDefault,
                                           LLVMRelocPIC, LLVMCodeModelSmall));
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<const Code>> Link(const Source& source) override {
    const Owned<LLVMContextRef, LLVMContextDispose> context(LLVMContextCreate());
    LLVMModuleRef parsed = nullptr;
    EDDY_RETURN_IF_ERROR(WithMessage([&](char** message) {
      return LLVMParseIRInContext(
          context.get(), LLVMCreateMemoryBufferWithMemoryRangeCopy(source.text.data(), source.text.size(), "eddy"),
          &parsed, message);
    }));
    const Owned<LLVMModuleRef, LLVMDisposeModule> module(parsed);
    EDDY_RETURN_IF_ERROR(
        WithMessage([&](char** message) { return LLVMVerifyModule(parsed, LLVMReturnStatusAction, message); }));
    LLVMSetTarget(parsed, LLVMOrcLLJITGetTripleString(jit_.get()));
    LLVMSetDataLayout(parsed, LLVMOrcLLJITGetDataLayoutStr(jit_.get()));
    const std::vector<std::string> names = GiveUniqueNames(parsed);
    if (source.optimize) {
      const Owned<LLVMPassBuilderOptionsRef, LLVMDisposePassBuilderOptions> options(LLVMCreatePassBuilderOptions());
      EDDY_RETURN_IF_ERROR(Checked(LLVMRunPasses(parsed, kPasses, machine_.get(), options.get())));
    }
    LLVMMemoryBufferRef object = nullptr;
    EDDY_RETURN_IF_ERROR(WithMessage([&](char** message) {
      return LLVMTargetMachineEmitToMemoryBuffer(machine_.get(), parsed, LLVMObjectFile, message, &object);
    }));
    auto code = std::make_unique<LinkedCode>(jit_);
    EDDY_RETURN_IF_ERROR(code->Load(object, names));
    return code;
  }

 private:
  std::vector<std::string> GiveUniqueNames(LLVMModuleRef module) {
    std::vector<std::string> names;
    while (LLVMValueRef function = LLVMGetNamedFunction(module, absl::StrCat("f", names.size()).c_str())) {
      const std::string& name = names.emplace_back(absl::StrCat("eddy_", ++functions_so_far_));
      LLVMSetValueName2(function, name.data(), name.size());
    }
    return names;
  }

  Jit jit_;
  Owned<LLVMTargetMachineRef, LLVMDisposeTargetMachine> machine_;
  int64_t functions_so_far_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Linker>> Linker::Make() {
  auto linker = std::make_unique<OrcLinker>();
  EDDY_RETURN_IF_ERROR(linker->Start());
  return linker;
}

}  // namespace eddy::kernels::cpu
