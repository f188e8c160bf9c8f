#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <map>
#include <memory>
#include <utility>

#include "absl/strings/str_join.h"
#include "api/argument_rules.h"
#include "base/status.h"
#include "base/wording.h"
#include "tools/inputs.h"
#include "tools/npz.h"

namespace thunkrt {
namespace {

bool CanOpenAgain(const std::string& path) {
  std::error_code ignored;
  return path != "-" && std::filesystem::is_regular_file(path, ignored);
}

absl::Status VisitFile(const std::string& path, StreamVisitor visit) {
  ASSIGN_OR_RETURN(const File file, OpenInput(path));
  return visit([&](absl::Span<std::byte> out) -> absl::StatusOr<size_t> {
    const size_t count = std::fread(out.data(), 1, out.size(), file.get());
    if (std::ferror(file.get()) != 0) return InvalidArgument(std::strerror(errno));
    return count;
  });
}

absl::Status VisitBytes(absl::string_view bytes, StreamVisitor visit) {
  return visit([&](absl::Span<std::byte> out) -> absl::StatusOr<size_t> {
    const size_t count = bytes.copy(reinterpret_cast<char*>(out.data()), out.size());
    bytes.remove_prefix(count);
    return count;
  });
}

// The shape is checked before the data is read, so a header cannot ask for more memory than the
// program does.
absl::StatusOr<HostArray> ReadArgument(ByteReader read, const Signature& signature, size_t index,
                                       int64_t replicas) {
  const ElementType type = signature.parameters[index].global.type;
  ASSIGN_OR_RETURN(const NpyHeader header, ReadNpyHeader(read, type));
  RETURN_IF_ERROR(CheckArgument(signature, index, replicas, header.shape));
  absl::StatusOr<HostArray> array = ReadNpyData(read, header);
  RETURN_IF_ERROR(WithPlace(signature.SpellParameter(index), array.status()));
  return ConvertArgument(signature, index, *std::move(array));
}

}  // namespace

std::string SpellKeys(absl::Span<const std::string> keys) {
  constexpr size_t kShown = 12;
  return absl::StrCat(absl::StrJoin(keys.subspan(0, kShown), ", "),
                      keys.size() > kShown ? ", ..." : "");
}

absl::StatusOr<Dims> MatchParameters(const Signature& signature, size_t given,
                                     absl::Span<const std::string> names, bool others) {
  const size_t count = signature.parameters.size();
  constexpr const char* kListing = "`thunkrt compile --emit signature` lists the parameters";
  if (names.empty()) {
    if (given == count) return Sequence(static_cast<int64_t>(given));
    return InvalidArgument(
        "the program has ", count, " parameter(s), but ", given, " array(s) were given",
        others ? " in order, beside named ones" : "", ". ",
        given < count
            ? ""
            : "JAX drops the arguments that a function does not use: leave those out, key the "
              "archive by name, or pass keep_unused=True to jax.jit. ",
        kListing);
  }
  Dims positions = signature.FindParameters(names);
  const auto missing = std::ranges::find(positions, -1);
  if (missing == positions.end()) return positions;
  return InvalidArgument(signature.SpellParameter(missing - positions.begin()),
                         " is missing from the keys, which are ", SpellKeys(names),
                         ". Use its name, or arr_0, ",
                         "arr_1, ... as numpy.savez(file, *arrays) does. ", kListing);
}

absl::StatusOr<InputFiles> InputFiles::Open(absl::Span<const std::string> paths, const char* flag) {
  InputFiles files;
  for (const std::string& path : paths) {
    RETURN_IF_ERROR(WithPlace(InputName(path), files.OpenFile(path, paths.size() == 1)));
  }
  files.place_ = paths.size() == 1 ? InputName(paths[0]) : flag;
  for (const Array& array : files.arrays_) {
    Shape& shape = files.shapes_.emplace_back();
    const absl::Status status = array.visit([&](ByteReader read) -> absl::Status {
      ASSIGN_OR_RETURN(const NpyHeader header, ReadNpyHeader(read, ElementType::kF8E4M3FN));
      shape = header.shape;
      return absl::OkStatus();
    });
    // A named entry may hold anything, unless a parameter turns out to need it.
    if (files.names_.empty()) RETURN_IF_ERROR(WithPlace(array.place, status));
  }
  return files;
}

absl::StatusOr<InputFiles> InputFiles::Reopen() const {
  if (open_archive_.empty()) return *this;
  return Open({open_archive_});
}

absl::Status InputFiles::OpenFile(const std::string& path, bool is_alone) {
  ASSIGN_OR_RETURN(File file, OpenInput(path));
  const int first_byte = std::ungetc(std::fgetc(file.get()), file.get());
  if (std::ferror(file.get()) != 0) return InvalidArgument(std::strerror(errno));
  if (first_byte == kNpzFirstByte) {
    if (!is_alone) return InvalidArgument("an .npz must be the only input");
    return OpenArchive(std::move(file), path);
  }
  if (first_byte != kNpyFirstByte) return InvalidArgument("not a .npy or .npz file");
  if (CanOpenAgain(path)) {
    arrays_.push_back({path, [path](StreamVisitor visit) { return VisitFile(path, visit); }});
    return absl::OkStatus();
  }
  // A pipe can be read only once.
  ASSIGN_OR_RETURN(std::string bytes, ReadToEnd(file.get()));
  arrays_.push_back({InputName(path), [bytes = std::move(bytes)](StreamVisitor visit) {
                       return VisitBytes(bytes, visit);
                     }});
  return absl::OkStatus();
}

absl::Status InputFiles::OpenArchive(File file, const std::string& path) {
  const std::string place = InputName(path);
  if (CanOpenAgain(path)) open_archive_ = path;
  ASSIGN_OR_RETURN(const std::shared_ptr<const NpzReader> archive,
                   NpzReader::Open(std::move(file), !open_archive_.empty()));
  std::map<std::string, int64_t> entries;
  for (const std::string& key : archive->keys()) entries.emplace(key, entries.size());
  if (entries.size() != archive->keys().size()) return InvalidArgument("two arrays have one key");
  const auto add = [&](const std::string& key) {
    const int64_t entry = entries.extract(key).mapped();
    arrays_.push_back({absl::StrCat(place, ": ", key), [archive, entry](StreamVisitor visit) {
                         return archive->Visit(entry, visit);
                       }});
  };
  while (entries.contains(PositionalKey(std::ssize(arrays_)))) {
    add(PositionalKey(std::ssize(arrays_)));
  }
  if (arrays_.empty()) {
    names_ = archive->keys();
    for (const std::string& key : names_) add(key);
  }
  for (const auto& [key, entry] : entries) other_keys_.push_back(key);
  return absl::OkStatus();
}

absl::Status InputFiles::Visit(size_t array, StreamVisitor visitor) const {
  return WithPlace(arrays_[array].place, arrays_[array].visit(visitor));
}

absl::StatusOr<std::vector<std::string>> InputFiles::Read(const Signature& signature,
                                                          int64_t replicas,
                                                          ArgumentSink sink) const {
  const absl::StatusOr<Dims> positions =
      MatchParameters(signature, arrays_.size(), names_, !other_keys_.empty());
  RETURN_IF_ERROR(WithPlace(place_, positions.status()));
  for (size_t i = 0; i < positions->size(); ++i) {
    RETURN_IF_ERROR(Visit((*positions)[i], [&](ByteReader read) -> absl::Status {
      ASSIGN_OR_RETURN(const HostArray argument, ReadArgument(read, signature, i, replicas));
      return sink(i, argument);
    }));
  }
  if (names_.empty()) return other_keys_;
  std::vector<std::string> unused;
  for (int64_t i : OtherDims(std::ssize(names_), *positions)) unused.push_back(names_[i]);
  return unused;
}

}  // namespace thunkrt
