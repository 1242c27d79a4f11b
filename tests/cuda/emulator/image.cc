#include "tests/cuda/emulator/image.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_map.h"
#include "absl/log/check.h"
#include "absl/strings/str_cat.h"

namespace eddy::emulator {
namespace {

constexpr size_t kPageBytes = 4096;
constexpr size_t kVariableGap = 4096;

// Older C libraries do not name these two.
constexpr uint32_t kGotPcRelX = 41;
constexpr uint32_t kRexGotPcRelX = 42;

// Serves a symbol as its entry in both the procedure linkage table and the global offset table.
struct Stub {
  unsigned char jump_to_address[8] = {0xFF, 0x25, 2, 0, 0, 0};
  const void* address;
};

size_t RoundUp(size_t size, size_t unit) { return unit == 0 ? size : (size + unit - 1) / unit * unit; }

bool UsesOffsetTable(const Elf64_Rela& relocation) {
  const uint32_t type = ELF64_R_TYPE(relocation.r_info);
  return type == R_X86_64_GOTPCREL || type == kGotPcRelX || type == kRexGotPcRelX;
}

class Loader {
 public:
  explicit Loader(const char* file) : file_(file) {
    const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(file);
    sections_ = {reinterpret_cast<const Elf64_Shdr*>(file + header.e_shoff), header.e_shnum};
    relocations_.resize(sections_.size());
    for (const Elf64_Shdr& section : sections_) {
      if (section.sh_type == SHT_RELA) relocations_[section.sh_info] = Contents<Elf64_Rela>(section);
      if (section.sh_type != SHT_SYMTAB) continue;
      symbols_ = Contents<Elf64_Sym>(section);
      names_ = file + sections_[section.sh_link].sh_offset;
    }
  }

  absl::StatusOr<std::unique_ptr<Image>> Load(std::string_view name, absl::FunctionRef<void*(const char*)> resolve) {
    const auto root = std::ranges::find_if(symbols_, [&](const Elf64_Sym& s) { return names_ + s.st_name == name; });
    if (root == symbols_.end()) return absl::NotFoundError(absl::StrCat("the object file has no ", name));
    Reach(root->st_shndx);
    std::unique_ptr<Image> image = Place();
    for (const auto& [index, offset] : stubs_) {
      const Elf64_Sym& symbol = symbols_[index];
      const void* address = symbol.st_shndx == SHN_UNDEF ? resolve(names_ + symbol.st_name) : Address(symbol);
      if (address == nullptr) return absl::NotFoundError(absl::StrCat("undefined symbol ", names_ + symbol.st_name));
      new (base_ + offset) Stub{.address = address};
    }
    for (const auto& [section, offset] : offsets_) {
      for (const Elf64_Rela& relocation : relocations_[section]) Relocate(base_ + offset, relocation);
    }
    image->symbol = Address(*root);
    return image;
  }

 private:
  template <typename T>
  absl::Span<const T> Contents(const Elf64_Shdr& section) const {
    return {reinterpret_cast<const T*>(file_ + section.sh_offset), section.sh_size / sizeof(T)};
  }

  char* Address(const Elf64_Sym& symbol) const { return base_ + offsets_.at(symbol.st_shndx) + symbol.st_value; }

  void Reach(uint32_t section) {
    if (!offsets_.emplace(section, 0).second) return;
    order_.push_back(section);
    for (const Elf64_Rela& relocation : relocations_[section]) {
      const uint32_t index = ELF64_R_SYM(relocation.r_info);
      const uint32_t home = symbols_[index].st_shndx;
      if (home == SHN_UNDEF || UsesOffsetTable(relocation)) stubs_.emplace(index, stubs_.size() * sizeof(Stub));
      if (home != SHN_UNDEF) Reach(home);
    }
  }

  // Variables get pages of their own, since a store near code stalls the processor.
  std::unique_ptr<Image> Place() {
    size_t size = stubs_.size() * sizeof(Stub);
    const auto place_all = [&](bool variables) {
      for (const uint32_t index : order_) {
        const Elf64_Shdr& section = sections_[index];
        if ((section.sh_type == SHT_NOBITS) != variables) continue;
        // A variable is aligned no better than it asks to be.
        offsets_[index] = variables ? RoundUp(size, 256) + section.sh_addralign : RoundUp(size, section.sh_addralign);
        size = offsets_[index] + section.sh_size + (variables ? kVariableGap : 0);
      }
    };
    place_all(false);
    const size_t constant_bytes = size;
    size = RoundUp(size, kPageBytes);
    place_all(true);
    void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    PCHECK(start != MAP_FAILED) << "emulator: cannot map a kernel";
    base_ = static_cast<char*>(start);
    auto image = std::make_unique<Image>();
    image->mapping = {base_, size};
    image->constants = {base_, constant_bytes};
    for (const uint32_t index : order_) {
      const Elf64_Shdr& section = sections_[index];
      if (section.sh_type == SHT_NOBITS) {
        image->variables.emplace_back(base_ + offsets_[index], section.sh_size);
      } else {
        std::memcpy(base_ + offsets_[index], file_ + section.sh_offset, section.sh_size);
      }
    }
    return image;
  }

  void Relocate(char* section, const Elf64_Rela& relocation) const {
    const uint32_t index = ELF64_R_SYM(relocation.r_info);
    const uint32_t type = ELF64_R_TYPE(relocation.r_info);
    const char* target = UsesOffsetTable(relocation)             ? base_ + stubs_.at(index) + offsetof(Stub, address)
                         : symbols_[index].st_shndx == SHN_UNDEF ? base_ + stubs_.at(index)
                                                                 : Address(symbols_[index]);
    target += relocation.r_addend;
    char* place = section + relocation.r_offset;
    if (type == R_X86_64_64) {
      std::memcpy(place, &target, sizeof(target));
      return;
    }
    CHECK(type == R_X86_64_PC32 || type == R_X86_64_PLT32 || UsesOffsetTable(relocation)) << "relocation " << type;
    const int32_t distance = target - place;
    std::memcpy(place, &distance, sizeof(distance));
  }

  const char* const file_;
  absl::Span<const Elf64_Shdr> sections_;
  std::vector<absl::Span<const Elf64_Rela>> relocations_;  // By the section that they change.
  absl::Span<const Elf64_Sym> symbols_;
  const char* names_ = nullptr;

  std::vector<uint32_t> order_;                    // The sections that are needed.
  absl::flat_hash_map<uint32_t, size_t> offsets_;  // Theirs from base_.
  absl::flat_hash_map<uint32_t, size_t> stubs_;    // Offsets from base_, by symbol.
  char* base_ = nullptr;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Image>> Image::Load(const std::string& path, std::string_view symbol,
                                                   absl::FunctionRef<void*(const char*)> resolve) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return absl::ErrnoToStatus(errno, path);
  const size_t size = lseek(file, 0, SEEK_END);
  void* contents = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  close(file);
  if (contents == MAP_FAILED) return absl::DataLossError(absl::StrCat("cannot map ", path));
  const absl::Cleanup unmap = [&] { munmap(contents, size); };
  const auto& header = *static_cast<const Elf64_Ehdr*>(contents);
  if (std::memcmp(contents, ELFMAG, SELFMAG) != 0 || header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr) > size) {
    return absl::DataLossError(absl::StrCat(path, " is not a whole object file"));
  }
  return Loader(static_cast<const char*>(contents)).Load(symbol, resolve);
}

Image::~Image() { munmap(mapping.data(), mapping.size()); }

}  // namespace eddy::emulator
