# Model-written synonyms, not part of the published dataset. Each belongs to one class; edit them freely.
car: [automobile, passenger car]
van: [minivan, panel van]
truck: [lorry, freight truck]
motor: [motorcycle, motorbike]
construction vehicle: [construction machine, heavy equipment]
