#include "trace/planned.hpp"

namespace torchguard::trace {

Passed passed_record(const loader::Candidate& candidate) {
  return {candidate.path, candidate.place.step, candidate.verdict(), candidate.probe->detail};
}

std::vector<Planned> planned_records(const loader::Prediction& prediction,
                                     const std::function<ObjectId(const loader::ObjectPtr&)>& id_of) {
  std::vector<Planned> records;
  std::unordered_map<const loader::Object*, int> index;
  for (const loader::Resolution& resolution : prediction) {
    if (resolution.fresh) index[resolution.object.get()] = static_cast<int>(records.size());
    Planned& record = records.emplace_back();
    record.name = resolution.name;
    if (records.size() > 1) record.by = index[resolution.requester.get()];
    record.object = id_of(resolution.object);
    for (const loader::Candidate& lost : resolution.search.passed)
      record.passed.push_back(passed_record(lost));
    if (!resolution.object || record.object != 0) continue;
    record.path = resolution.object->path;
    record.found_by = resolution.step();
    record.build_id = resolution.object->elf.build_id;
    record.sample = resolution.object->elf.sample;
    record.tls_size = resolution.object->elf.tls_size;
    record.tls_alignment = resolution.object->elf.tls_alignment;
    record.rpath = resolution.object->elf.rpath;
    record.runpath = resolution.object->elf.runpath;
    if (!resolution.search.winner) continue;
    record.size = static_cast<int64_t>(resolution.search.winner->probe->size);
    record.damage = resolution.search.winner->probe->detail;
  }
  return records;
}

void describe_object(const loader::ElfInfo& elf, Object& record) {
  record.soname = elf.soname;
  record.build_id = elf.build_id;
  record.sample = elf.sample;
  record.needed = elf.needed;
  record.rpath = elf.rpath;
  record.runpath = elf.runpath;
  record.nodeflib = elf.no_default_directories;
  record.tls_size = elf.tls_size;
}

loader::ElfInfo elf_info_of(const Object& record) {
  return {.soname = record.soname,
          .needed = record.needed,
          .rpath = record.rpath,
          .runpath = record.runpath,
          .build_id = record.build_id,
          .sample = record.sample,
          .no_default_directories = record.nodeflib,
          .tls_size = record.tls_size};
}

LoaderFacts loader_facts(const std::string& path, const loader::Platform& platform,
                         const std::string& library_path) {
  return {path,
          platform.default_directories,
          platform.subdirectories,
          platform.lib_token,
          platform.platform_token,
          library_path,
          platform.has_tls_tunables};
}

}  // namespace torchguard::trace
