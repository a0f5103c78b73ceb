# Writes the definition of BuiltinRules(): cmake -DFILES=a;b -DOUTPUT=builtin.cc -P embed.cmake
set(entries "")
foreach(path IN LISTS FILES)
  cmake_path(GET path FILENAME name)
  file(READ ${path} content)
  string(APPEND entries "    {\"${name}\", R\"embedded(${content})embedded\"},\n")
endforeach()

file(WRITE ${OUTPUT} "#include \"rules/builtin.h\"

std::span<const firstfault::RulesFile> firstfault::BuiltinRules() {
  static constexpr RulesFile kFiles[] = {
${entries}  };
  return kFiles;
}
")
