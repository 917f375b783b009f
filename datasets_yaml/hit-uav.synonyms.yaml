# Model-written synonyms, not part of the published dataset. Each belongs to one class; edit them freely.
person: [human, pedestrian, human figure]
car: [automobile, sedan, passenger car]
bicycle: [pedal bike, push bike, pedal cycle]
other vehicle: [truck or bus, heavy vehicle, large vehicle]
