#include "tools/npz.h"

#include <unistd.h>
#include <zip.h>

#include <array>
#include <cstdio>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/wording.h"
#include "tools/interrupts.h"

namespace thunkrt {
namespace {

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using Entry = std::unique_ptr<zip_file_t, decltype(&zip_fclose)>;

// Receives an error from the calls that have no archive to keep it in.
struct ZipError : zip_error_t {
  ZipError() { zip_error_init(this); }
  ~ZipError() { zip_error_fini(this); }
  absl::Status status() { return InvalidArgument(zip_error_strerror(this)); }
};

absl::Status LastError(const Archive& archive) {
  return InvalidArgument(zip_strerror(archive.get()));
}

// Takes over `source`, which is null if making it failed with `error`.
absl::StatusOr<Archive> Open(zip_source_t* source, int flags, ZipError& error) {
  if (source == nullptr) return error.status();
  Archive archive(zip_open_from_source(source, flags, &error), zip_discard);
  if (archive != nullptr) return archive;
  zip_source_free(source);
  return error.status();
}

// A zip's directory is at its end, so a pipe has to be drained, into `piped`.
absl::StatusOr<Archive> OpenForReading(File file, bool can_seek, std::string& piped) {
  ZipError error;
  zip_source_t* source = nullptr;
  if (can_seek) {
    source = zip_source_filep_create(file.release(), 0, -1, &error);
  } else {
    ASSIGN_OR_RETURN(piped, ReadToEnd(file.get()));
    source = zip_source_buffer_create(piped.data(), piped.size(), 0, &error);
  }
  absl::StatusOr<Archive> archive = Open(source, ZIP_RDONLY, error);
  RETURN_IF_ERROR(WithPlace("damaged or truncated .npz", archive.status()));
  return archive;
}

// libzip reads `header` and `array` in place when the archive is closed.
absl::Status AddEntry(const Archive& archive, int64_t index, std::string& header,
                      const HostArray& array) {
  const std::array<zip_buffer_fragment_t, 2> pieces = {{
      {reinterpret_cast<uint8_t*>(header.data()), header.size()},
      {reinterpret_cast<uint8_t*>(const_cast<std::byte*>(array.bytes().data())),
       array.bytes().size()},
  }};
  zip_source_t* source =
      zip_source_buffer_fragment(archive.get(), pieces.data(), array.bytes().empty() ? 1 : 2, 0);
  if (source == nullptr) return LastError(archive);
  if (zip_file_add(archive.get(), (PositionalKey(index) + ".npy").c_str(), source, 0) < 0) {
    zip_source_free(source);
    return LastError(archive);
  }
  constexpr uint16_t kFirstDayOf1980 = (1 << 5) | 1;
  if (zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) != 0 ||
      zip_file_set_dostime(archive.get(), index, 0, kFirstDayOf1980, 0) != 0) {
    return LastError(archive);
  }
  return absl::OkStatus();
}

}  // namespace

std::string PositionalKey(int64_t index) { return absl::StrCat("arr_", index); }

absl::StatusOr<std::unique_ptr<NpzReader>> NpzReader::Open(File file, bool can_seek) {
  auto reader = std::make_unique<NpzReader>();
  ASSIGN_OR_RETURN(Archive archive, OpenForReading(std::move(file), can_seek, reader->piped_));
  for (int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    const char* name = zip_get_name(archive.get(), i, 0);
    if (name == nullptr) return LastError(archive);
    reader->keys_.emplace_back(absl::StripSuffix(name, ".npy"));
  }
  reader->archive_ = std::move(archive);
  return reader;
}

absl::Status NpzReader::Visit(int64_t entry, StreamVisitor visit) const {
  const Entry stream(zip_fopen_index(archive_.get(), entry, 0), zip_fclose);
  if (stream == nullptr) return InvalidArgument(zip_strerror(archive_.get()));
  return visit([&](absl::Span<std::byte> out) -> absl::StatusOr<size_t> {
    const int64_t count = zip_fread(stream.get(), out.data(), out.size());
    if (count < 0) return InvalidArgument(zip_file_strerror(stream.get()));
    return count;
  });
}

absl::Status WriteNpz(const std::string& path, absl::Span<const HostArray> arrays) {
  // libzip deletes an archive with no entries, which is just an end-of-directory record.
  if (arrays.empty()) return WriteFile(path, "PK\x05\x06" + std::string(18, '\0'));

  std::vector<std::string> headers;
  for (const HostArray& array : arrays) headers.push_back(EncodeNpyHeader(array.shape()));
  ZipError error;
  zip_source_t* source = zip_source_file_create(path.c_str(), 0, -1, &error);
  ASSIGN_OR_RETURN(Archive archive, Open(source, ZIP_CREATE | ZIP_TRUNCATE, error));
  for (int64_t i = 0; i < std::ssize(arrays); ++i) {
    RETURN_IF_ERROR(AddEntry(archive, i, headers[i], arrays[i]));
  }
  const auto interrupted = [](zip_t*, void*) { return HeldInterrupts::Any() ? 1 : 0; };
  zip_register_cancel_callback_with_state(archive.get(), interrupted, nullptr, nullptr);
  if (zip_close(archive.get()) != 0) return LastError(archive);
  std::ignore = archive.release();  // Closing has freed it.
  return absl::OkStatus();
}

}  // namespace thunkrt
